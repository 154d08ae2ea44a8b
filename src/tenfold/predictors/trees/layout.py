"""The layout of a tree, which the grower writes and the ensemble reads.

A tree is three arrays. Node k has `links[k] = (CHILD, COLUMN, SIDES)` and `values[k]`, and whatever
has no fixed length is in `lists`, each list after its own length. The list at position 0 is empty.

A split's children are the nodes CHILD (left) and CHILD + 1 (right), which come after it. COLUMN counts
the table's columns from 1. A row goes right if its number is above `values[k]`, or if its *mark* is
in the set SIDES:

- A number's mark is 1 for a gap, and otherwise 0.
- A category's mark is its level, then one more for a gap, then one more for an unseen level. Its larger
  branch is always the left one, so levels that the node never saw need no entry. `values[k]` is infinite.
- SIDES has a bit for each mark or, for a column with more than `MASK_BITS` marks, is the position of a
  sorted list of marks.

A leaf is its own CHILD and has COLUMN 0, which sends every row left, so rows can wait there for others.
`values[k]` is its mean. With more than two classes it is the leaf's heaviest class and, if there
are others, SIDES is the position of a list of (class, share) pairs.

Kernels compile these constants in. They are part of the model file's format, and so never change.
"""

CHILD, COLUMN, SIDES = 0, 1, 2
MASK_BITS = 32
