"""Survivors of the Titanic in 12 groups: a negative binomial with exposure, and its errors."""

import numpy as np

import jaxcount as jc

groups = jc.datasets.titanic()
fit = jc.fit("survived ~ age + sex + class", groups, family="nb2", exposure="cases")
print(fit.summary(), end="\n\n")

# A spreadsheet formula in circulation gives 0.0081 for this standard error. It is wrong.
for cov in ("observed", "expected"):
    alpha = fit.with_covariance(cov).parameters().set_index("parameter").loc["alpha"]
    print(f"alpha = {alpha['estimate']:.3f}, {cov} standard error {alpha['std_error']:.4f}")

classes = [groups["class"] == name for name in ("second", "third")]
design = np.column_stack([np.ones(len(groups)), groups["age"], groups["sex"], *classes])
mean = fit.predict()
weights = mean / (1 + alpha["estimate"] * mean)
expected = fit.with_covariance("expected").covariance().loc["count", "count"]
agrees = np.allclose(expected, np.linalg.inv(design.T * weights @ design))
print(f"The coefficients' expected covariance is the inverse of X'WX: {agrees}")

poisson = jc.fit("survived ~ age + sex + class", groups, family="poisson", exposure="cases")
for table in (fit.lr_test(poisson), fit.profile_intervals()):
    print(f"\n{table.round(4).to_string(index=False)}")
