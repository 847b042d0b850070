"""Write the files that the manual's commands use into the current folder. All are generated."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

KINDS = ("good", "worn", "leaking")
CYCLE_STEPS = 64


def write_plant(rng: Generator) -> None:
    """A month of hourly readings, and the ten days after it, in which the pressure drops once."""
    times = pd.date_range("2025-03-01", periods=960, freq="h")
    day = 2 * np.pi * np.arange(len(times)) / 24
    flow = 120 + 15 * np.sin(day) + rng.normal(size=len(day))
    pressure = 3 + 0.4 * np.cos(day) + rng.normal(scale=0.03, size=len(day))
    pressure[850:858] -= 1.5
    table = pd.DataFrame({"time": times, "flow": flow, "pressure": pressure})
    for name, rows in {"plant": table[:720], "recent": table[720:]}.items():
        rows.to_csv(f"{name}.csv", sep=";", decimal=",", index=False, float_format="%.2f")


def write_sales(rng: Generator) -> None:
    """Daily sales of three shops, with a weekly season."""
    dates = pd.date_range("2024-01-01", periods=300)
    week = np.array([0.8, 0.85, 0.9, 1, 1.3, 1.5, 0.65])[dates.day_of_week]
    shops = [
        pd.DataFrame({"shop_id": shop, "date": dates, "sales": rng.poisson(level * week)})
        for shop, level in {"north": 200, "south": 120, "west": 60}.items()
    ]
    pd.concat(shops).to_csv("sales.csv", index=False)


def pump_cycle(kind: str, rng: Generator) -> NDArray[np.float64]:
    """A pump's current over one cycle. A worn pump vibrates, and a leaking one loses its load."""
    phase = np.linspace(0, 1, CYCLE_STEPS)
    current = np.tanh(4 * np.sin(np.pi * phase))
    fault = np.exp(-(((phase - rng.uniform(0.4, 0.6)) / 0.1) ** 2))
    if kind == "worn":
        current += 0.4 * fault * np.sin(60 * phase)
    elif kind == "leaking":
        current -= 0.5 * fault
    elif kind == "blocked":
        current += 2 * fault
    return rng.uniform(4.8, 5.2) * current + rng.normal(scale=0.15, size=CYCLE_STEPS)


def cycle_table(kinds: list[str], rng: Generator) -> pd.DataFrame:
    cycle, step = np.divmod(np.arange(len(kinds) * CYCLE_STEPS), CYCLE_STEPS)
    current = np.concatenate([pump_cycle(kind, rng) for kind in kinds]).round(2)
    labels = np.repeat(kinds, CYCLE_STEPS)
    return pd.DataFrame({"id": cycle, "time": step, "current": current, "label": labels})


def write_cycles(rng: Generator) -> None:
    """Pump cycles, half of them with labels too, and new ones. The last new one is blocked."""
    cycles = cycle_table([*KINDS] * 20, rng)
    cycles.drop(columns="label").to_csv("cycles.csv", index=False)
    cycles[cycles["id"] < 30].to_csv("known.csv", index=False)
    new = cycle_table([*KINDS, *KINDS, "blocked"], rng)
    new.drop(columns="label").to_csv("new.csv", index=False)
    cycle_table(["good"] * 4 + ["worn"] * 2, rng)[["current"]].to_csv("day.csv", index=False)


def write_machine(rng: Generator) -> None:
    """A recording in which two shapes recur at uneven times, and one example of the first."""
    phase = np.linspace(0, 1, 60)
    shapes = [8 * np.sin(5 * np.pi * phase) * np.exp(-2 * phase), 6 * phase**2]
    times = pd.date_range("2025-03-01", periods=2400, freq="min")
    load = 50 + rng.normal(scale=0.5, size=len(times))
    starts = np.arange(0, len(times), 200) + rng.integers(20, 120, size=12)
    for number, start in enumerate(starts):
        load[start : start + len(phase)] += shapes[number % 2]
    table = pd.DataFrame({"time": times, "load": load.round(2)})
    table.to_csv("machine.csv", index=False)
    table[starts[0] : starts[0] + len(phase)].to_csv("shape.csv", index=False)


def write_wearable(rng: Generator) -> None:
    """Six subjects who walk and then run, with a label on each row."""
    step = np.arange(1024)
    running = step >= 512
    subjects = [
        pd.DataFrame(
            {
                "subject": f"s{number}",
                "time": step,
                "acceleration": np.sin(step / np.where(running, 2, 4)) + rng.normal(0, 0.3, 1024),
                "activity": np.where(running, "run", "walk"),
            }
        )
        for number in range(6)
    ]
    pd.concat(subjects).to_csv("wearable.csv", index=False, float_format="%.2f")


if __name__ == "__main__":
    for write in (write_plant, write_sales, write_cycles, write_machine, write_wearable):
        write(np.random.default_rng(0))
