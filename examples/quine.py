"""Days absent from school: a zero-inflated Poisson with all two-way interactions."""

import jaxcount as jc


def show(title, table):
    print(f"\n{title}\n{table.round(4).to_string(index=False)}")


children = jc.datasets.quine()
formula = "Days ~ (Eth + Sex + Age + Lrn)**2"
fit = jc.fit(formula, children, family="zip", zero="~ Eth + Sex")
# No child is both in age group F3 and a slow learner, so that term is aliased.
print(fit.summary())

show("The odds of never being absent", fit.ratios().query("part == 'zero'"))
show("Each term, given the others", fit.drop_one())
show("Average effects on days absent", fit.marginal_effects(["Eth", "Sex"]))

# Extra zeros are not the whole story: the positive counts are over-dispersed too.
families = ["poisson", "zip", "nb2"]
show("Other families", jc.compare(formula, children, families, zero="~ Eth + Sex").table())
