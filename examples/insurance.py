"""Car insurance claims: a Poisson rate model, a contrast, the scale, residuals and dispersion."""

import jaxcount as jc


def show(title, table):
    print(f"\n{title}\n{table.round(4).to_string(index=False)}")


claims = jc.datasets.insurance()
formula = "Claims ~ District + Group + Age"
fit = jc.fit(formula, claims, family="poisson", exposure="Holders")
print(fit.summary())
show("Each term, given the others", fit.drop_one())

# District 1 is the reference level, so its coefficient is 0.
districts = {"district 1 vs 4": {"District[T.D4]": -1}}
show("The ratio of claim rates", fit.contrast(districts, exponentiate=True))

scaled = jc.fit(formula, claims, family="quasipoisson", exposure="Holders")
columns = ["df", "deviance", "pearson_chi2", "scale", "scaled_deviance", "scaled_pearson_chi2"]
show("With the scale estimated from Pearson's chi-square", scaled.statistics()[columns])
show("The same ratio, scaled", scaled.contrast(districts, exponentiate=True))

rows = claims.assign(
    fitted=fit.predict(), pearson=fit.residuals("pearson"), deviance=fit.residuals("deviance")
).join(fit.influence())
show("The most influential rows", rows.nlargest(5, "cooks_distance"))
show("There is no sign of over-dispersion", fit.dispersion_test())
