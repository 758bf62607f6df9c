"""Draw the report of `ssbrl fit` on a simulated table: python docs/pictures/fit.py"""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from ssbrl.cli import main

# A drug helps the young and harms the old. The sicker get it more often.
rng, n = np.random.default_rng(0), 4_000
frame = pd.DataFrame({"age": rng.integers(25, 90, n), "sex": rng.choice(["F", "M"], n)})
frame["severity"] = rng.normal(size=n).round(2)
frame["lab"] = np.where(rng.random(n) < 0.2, np.nan, rng.normal(50, 10, n).round())
treated = rng.random(n) < 1 / (1 + np.exp(0.5 - frame.severity))
odds = np.exp(0.5 - frame.severity + treated * np.where(frame.age < 65, 1.2, -1.2))
frame["care"] = np.where(treated, "drug", "rest")
frame["cured"] = (rng.random(n) < odds / (1 + odds)).astype(int)

picture = Path(__file__).resolve().with_suffix(".png")
roles = ("observation=age,sex,severity,lab", "action=care", "reward=cured")
with TemporaryDirectory() as folder, chdir(folder):
    frame.to_csv("ward.csv", index=False)
    main(["fit", "ward.csv", *(f"--column={role}" for role in roles)])
    picture.write_bytes(Path("ward-policy.png").read_bytes())
