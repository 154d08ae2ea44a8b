from subjects import Subject
from tenfold import SubsetRegression

SIZES = ("size", [0, 2, 4])

SUBJECTS = [
    Subject(SubsetRegression(max_size=4), SubsetRegression(size=3), path=SIZES),
    Subject(
        SubsetRegression("forward", cv=3), SubsetRegression("forward", size=3), path=SIZES, label="-forward"
    ),
]
