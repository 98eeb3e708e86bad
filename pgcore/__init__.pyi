from . import figures, problems, regularizers, theorems
from .approximation import features
from .approximation.baselines import (
    BaselineRun,
    approximate_policy_iteration,
    approximate_value_iteration,
    concentrability,
    conservative_policy_iteration,
)
from .approximation.compatible import FittedRun, compatible_npg, q_npg
from .approximation.critics import Regression, least_squares_critic, sgd_critic
from .approximation.design import optimal_design
from .approximation.errors import FitErrors, fit_errors
from .approximation.policies import LogLinear, NeuralPolicy, PolicyClass
from .approximation.regression import fit_in_ball
from .approximation.samplers import Samples, Simulator, sample_advantage, sample_q, sample_returns
from .approximation.setting import pair_visitation
from .gradient.derivatives import (
    direct_gradient,
    direct_hessian,
    fisher,
    softmax_gradient,
    softmax_hessian,
)
from .gradient.methods import ascend, entropy_pg, log_barrier_pg, npg, projected_pg, softmax_pg
from .gradient.rules import Step
from .gradient.run import Run
from .mdp import examples
from .mdp.evaluation import Values, evaluate, gap, mismatch, visitation
from .mdp.model import MDP
from .mdp.solving import Solution, solve
from .mdp.sources import load_mdp
from .numerics.simplex import project_simplex, softmax
from .proximal.estimators import Draws
from .proximal.methods import page, proximal_pg
from .proximal.run import ProximalRun
from .proximal.schedules import Schedule, page_schedule, proximal_schedule

__all__ = [
    "MDP",
    "BaselineRun",
    "Draws",
    "FitErrors",
    "FittedRun",
    "LogLinear",
    "NeuralPolicy",
    "PolicyClass",
    "ProximalRun",
    "Regression",
    "Run",
    "Samples",
    "Schedule",
    "Simulator",
    "Solution",
    "Step",
    "Values",
    "approximate_policy_iteration",
    "approximate_value_iteration",
    "ascend",
    "compatible_npg",
    "concentrability",
    "conservative_policy_iteration",
    "direct_gradient",
    "direct_hessian",
    "entropy_pg",
    "evaluate",
    "examples",
    "features",
    "figures",
    "fisher",
    "fit_errors",
    "fit_in_ball",
    "gap",
    "least_squares_critic",
    "load_mdp",
    "log_barrier_pg",
    "mismatch",
    "npg",
    "optimal_design",
    "page",
    "page_schedule",
    "pair_visitation",
    "problems",
    "project_simplex",
    "projected_pg",
    "proximal_pg",
    "proximal_schedule",
    "q_npg",
    "regularizers",
    "sample_advantage",
    "sample_q",
    "sample_returns",
    "sgd_critic",
    "softmax",
    "softmax_gradient",
    "softmax_hessian",
    "softmax_pg",
    "solve",
    "theorems",
    "visitation",
]
