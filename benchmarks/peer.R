# Fits or evaluates the models of a JSON task with nlmixr2, and writes the results as JSON.
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)
files <- commandArgs(trailingOnly = TRUE)
task <- jsonlite::read_json(files[1])
data <- read.csv(task$data, na.strings = c(".", "NA", ""))

control <- switch(task$method,
  focei = foceiControl(print = 0, covMethod = "", calcTables = FALSE),
  saem = saemControl(
    print = 0, covMethod = 0L, calcTables = FALSE,
    nBurn = task$nBurn, nEm = task$nEm, nmc = task$nmc
  )
)
run <- function(text, method, control) {
  model <- eval(parse(text = paste0("function() {\n", text, "}")))
  suppressWarnings(suppressMessages(nlmixr2(model, data, method, control)))
}

fits <- lapply(task$fit, function(text) {
  seconds <- system.time(fit <- run(text, task$method, control))[["elapsed"]]
  list(
    seconds = seconds,
    ofv = if (task$method == "saem") NA else fit$objf,
    estimates = as.list(c(fit$theta, diag(fit$omega)))
  )
})
evaluations <- lapply(task$evaluate, function(text) {
  fit <- run(text, "focei", foceiControl(
    print = 0, covMethod = "", calcTables = FALSE, maxOuterIterations = 0, sigdig = 6
  ))
  list(ofv = fit$objf)
})
jsonlite::write_json(
  list(
    version = as.character(packageVersion("nlmixr2")), fits = fits, evaluations = evaluations
  ),
  files[2],
  auto_unbox = TRUE, digits = NA, na = "null"
)
