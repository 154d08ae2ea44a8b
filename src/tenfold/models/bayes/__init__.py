"""Linear and logistic regression with posteriors."""
