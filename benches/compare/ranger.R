# Runs ranger for foreign.py: evaluates each line of its input, and answers with one line.
library(ranger)

read <- function(path, rows, size, bytes) {
  values <- readBin(path, "double", size, bytes)
  dim(values) <- c(rows, size / rows)
  colnames(values) <- paste0("x", seq_len(ncol(values)))
  values
}

with_factors <- function(values, columns) {
  frame <- as.data.frame(values)
  frame[columns] <- lapply(frame[columns], factor)
  frame
}

grow <- function(...) ranger(..., min.node.size = 1, oob.error = FALSE, seed = 1, verbose = FALSE)

input <- file("stdin", "r")
answer <- packageVersion("ranger")
repeat {
  cat(format(answer), "\n")
  flush(stdout())
  line <- readLines(input, 1)
  if (length(line) == 0) break
  value <- eval(parse(text = line))
  answer <- if (is.integer(value) && length(value) == 1) value else "done"
}
