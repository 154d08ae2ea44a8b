from subjects import Subject
from tenfold import KernelLogistic, KernelRidge
from tenfold.kernels import Gaussian

PATH = ("alpha", [10.0, 0.5, 0.01])

SUBJECTS = [
    Subject(KernelRidge(), KernelRidge(Gaussian(2.0), 0.5), path=PATH),
    Subject(KernelLogistic(), KernelLogistic(Gaussian(2.0), 0.5), path=PATH),
]
