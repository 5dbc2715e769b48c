# Writes r_diagnostics.json. Run from the repository root: Rscript tests/data/r_diagnostics.R
library(MASS)
library(pscl)
tight <- glm.control(epsilon = 1e-13, maxit = 200)
read <- function(name) read.csv(sprintf("jaxcount/datasets/%s.csv", name))
first <- function(values) unname(head(values, 8))
diagnostics <- function(fit) list(
  pearson = first(residuals(fit, "pearson")), deviance = first(residuals(fit, "deviance")),
  leverage = first(hatvalues(fit)), cooks_distance = first(cooks.distance(fit)),
  std_error = first(predict(fit, type = "response", se.fit = TRUE)$se.fit)
)
claims <- Claims ~ District + Group + Age + offset(log(Holders))
poisson_fit <- glm(claims, poisson, read("insurance"), control = tight)
quasi_fit <- glm(claims, quasipoisson, read("insurance"), control = tight)
nb_fit <- glm.nb(Days ~ Eth + Sex + Age + Lrn, read("quine"), control = tight)
zip_fit <- zeroinfl(count ~ spp + mined | mined, read("salamanders"), reltol = 1e-15)
district <- coef(poisson_fit)[2:4]
jsonlite::write_json(list(
  poisson = diagnostics(poisson_fit), quasipoisson = diagnostics(quasi_fit),
  nb2 = diagnostics(nb_fit),
  drop_one = drop1(poisson_fit, test = "LRT")[-1, c("Df", "LRT", "Pr(>Chi)")],
  drop_one_f = drop1(quasi_fit, test = "F")[-1, c("F value", "Pr(>F)")],
  wald_district = drop(district %*% solve(vcov(poisson_fit)[2:4, 2:4], district)),
  zip_pearson = first(residuals(zip_fit, "pearson")),
  zip_frequencies = unname(colSums(predict(zip_fit, type = "prob"))[1:5])
), "tests/data/r_diagnostics.json", digits = 12, auto_unbox = TRUE)
