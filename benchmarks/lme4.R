# Fits a formula and a family to a CSV file with glmer, by Laplace's method, and prints JSON.
words <- commandArgs(trailingOnly = TRUE)
control <- lme4::glmerControl("bobyqa", tolPwrss = 1e-12)
fit <- lme4::glmer(as.formula(words[2]), read.csv(words[1]), words[3], control = control)
found <- list(
  ofv = -2 * as.numeric(logLik(fit)),
  estimates = unname(c(lme4::fixef(fit), lme4::VarCorr(fit)$ID[1]))
)
cat(jsonlite::toJSON(found, auto_unbox = TRUE, digits = NA))
