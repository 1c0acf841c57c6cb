from collections import namedtuple
from types import SimpleNamespace
D = dict(gate=1.5, ambient=4., texture=4., lonely=8., company=2., beta=1.3, other=.1, bias=0., clip=2., moved=.1, shift=.2, anchor=10., ridge=10.,
  rough=1., slack=1., bend=1., kappa=3., sure=25., sweeps=6., pfa0=1e-3, pfa=1e-6, radius=2., side=1., ramp=1., mismatch=.02)
K = namedtuple("K", D)
T = SimpleNamespace(**D)
def tuned(): return K(**{k: float(v) for k, v in vars(T).items()})
