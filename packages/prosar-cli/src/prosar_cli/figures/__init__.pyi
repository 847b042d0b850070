from .alignment import plot_alignment
from .anomalies import plot_anomalies
from .augmentation import plot_augmentation
from .clusters import plot_clusters
from .explanation import plot_explanation
from .forecast import plot_forecast
from .latent import plot_latent
from .losses import plot_losses
from .motifs import plot_motifs
from .prototypes import plot_prototypes
from .sensitivity import plot_sensitivity
from .style import save_figure

__all__ = [
    "plot_alignment",
    "plot_anomalies",
    "plot_augmentation",
    "plot_clusters",
    "plot_explanation",
    "plot_forecast",
    "plot_latent",
    "plot_losses",
    "plot_motifs",
    "plot_prototypes",
    "plot_sensitivity",
    "save_figure",
]
