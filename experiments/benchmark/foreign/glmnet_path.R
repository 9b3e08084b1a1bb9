# A path by glmnet. `peers._foreign` gives the layout of the file.
suppressMessages(library(glmnet))
path <- commandArgs(trailingOnly = TRUE)[1]
input <- file(path, "rb")
heading <- as.list(setNames(readBin(input, "double", 6), c("rows", "columns", "count", "tol", "lasso", "sparse")))
strengths <- readBin(input, "double", heading$count)
y <- factor(readBin(input, "double", heading$rows))
X <- matrix(readBin(input, "double", heading$rows * heading$columns), heading$rows)
close(input)
if (heading$sparse) X <- Matrix(X, sparse = TRUE)

glmnet.control(fdev = 0, devmax = 1) # or it would end the path early
if (heading$tol) glmnet.control(pmin = 1e-15)
family <- if (nlevels(y) > 2) "multinomial" else "binomial"
threshold <- if (heading$tol) heading$tol else 1e-7
solve <- function(X, y, strengths) {
  suppressWarnings(glmnet(
    X, y, family, alpha = heading$lasso, lambda = strengths, standardize = FALSE, thresh = threshold, maxit = 1e7
  ))
}
invisible(solve(X[, 1:2], y, 1)) # R compiles its own functions on their first call
seconds <- system.time(fit <- solve(X, y, strengths))[["elapsed"]]

by_class <- if (nlevels(y) > 2) coef(fit) else list(coef(fit))
writeBin(c(seconds, as.matrix(do.call(rbind, by_class))), path)
