"""Pictures of what a model has learned. Each function returns a matplotlib figure."""

from prosar_cli.figures.alignment import plot_alignment
from prosar_cli.figures.anomalies import plot_anomalies
from prosar_cli.figures.augmentation import plot_augmentation
from prosar_cli.figures.clusters import plot_clusters
from prosar_cli.figures.explanation import plot_explanation
from prosar_cli.figures.forecast import plot_forecast
from prosar_cli.figures.latent import plot_latent
from prosar_cli.figures.losses import plot_losses
from prosar_cli.figures.motifs import plot_motifs
from prosar_cli.figures.prototypes import plot_prototypes
from prosar_cli.figures.sensitivity import plot_sensitivity
from prosar_cli.figures.style import save_figure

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
