"""A weighted average of other models, with weights from held-out predictions."""
