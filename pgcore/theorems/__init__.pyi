from .approximation.agnostic import npg_agnostic, q_npg_agnostic
from .approximation.compatible import compatible_regression, npg_variants
from .approximation.conditioning import design_condition, linear_mdp_transfer
from .approximation.proof_steps import q_npg_proof_steps
from .approximation.regret import regret_adversaries, regret_lemma
from .approximation.sample_complexity import (
    critic_rates,
    npg_sample_complexity,
    q_npg_sample_complexity,
)
from .approximation.shift import approximate_methods, restart_effect, transfer_without_coverage
from .approximation.slips import slip_exact_fit, slip_unbounded_returns
from .approximation.smooth import action_dependence, policy_smoothness
from .approximation.unbiased import chain_zero_gradients, samplers_unbiased, simulator_learning
from .bare_mdp import survey
from .checks import Check, Claim
from .proximal.complexity import measured_complexity, scheduled_complexity
from .proximal.guarantees import (
    page_guarantee,
    proximal_batch_floor,
    proximal_global_gap,
    proximal_guarantee,
)
from .proximal.mdps import proximal_is_projected, trajectory_estimators, trajectory_smoothness
from .proximal.setting import assumption_constants, reward_gradient_formula, stationarity_measures
from .proximal.slips import (
    slip_domination_domain,
    slip_empty_subdifferential,
    slip_gradient_mapping,
    slip_missing_probability,
    slip_page_unbiased,
    slip_uncentred_correction,
)
from .proximal.stationarity import proximal_long_step, proximal_proof_steps, proximal_stationarity
from .proximal.variance_reduction import (
    importance_weights,
    page_bias,
    page_error_recursion,
    page_error_sum,
)
from .result import Curve, Field, Panel, Result
from .search import Trial, worst_case
from .tabular.barrier import barrier_against_entropy, barrier_rate, barrier_stationarity
from .tabular.bounds import barrier_bound, barrier_iterations, npg_bound, projected_bound
from .tabular.chain import chain_methods, chain_mismatch, chain_resolvent, vanishing_gradients
from .tabular.comparison import four_paths, method_comparison
from .tabular.npg import npg_closed_form, npg_rate
from .tabular.open_questions import (
    npg_growing_steps,
    regularizer_bias,
    softmax_chain_time,
    softmax_without_coverage,
)
from .tabular.projected import gradient_domination, projected_rate, projected_stationarity
from .tabular.proofs import barrier_proof_steps, npg_proof_steps, projected_proof_steps
from .tabular.rates import iteration_counts, npg_dimension_free, table_one
from .tabular.setting import (
    gradient_forms,
    mismatch_coefficient,
    nonconcavity,
    performance_difference,
)
from .tabular.slips import (
    slip_barrier_smoothness,
    slip_barrier_start,
    slip_chain_mismatch,
    slip_chain_resolvent,
    slip_feasible_directions,
    slip_last_iterate,
)
from .tabular.smoothness import projected_ascent_facts, smoothness
from .tabular.softmax import softmax_convergence, softmax_staircase
from .tabular.tightness import (
    SEARCH_TARGETS,
    npg_tightness,
    npg_tightness_in_horizon,
    tabular_worst_case,
)

__all__ = [
    "SEARCH_TARGETS",
    "Check",
    "Claim",
    "Curve",
    "Field",
    "Panel",
    "Result",
    "Trial",
    "action_dependence",
    "approximate_methods",
    "assumption_constants",
    "barrier_against_entropy",
    "barrier_bound",
    "barrier_iterations",
    "barrier_proof_steps",
    "barrier_rate",
    "barrier_stationarity",
    "chain_methods",
    "chain_mismatch",
    "chain_resolvent",
    "chain_zero_gradients",
    "compatible_regression",
    "critic_rates",
    "design_condition",
    "four_paths",
    "gradient_domination",
    "gradient_forms",
    "importance_weights",
    "iteration_counts",
    "linear_mdp_transfer",
    "measured_complexity",
    "method_comparison",
    "mismatch_coefficient",
    "nonconcavity",
    "npg_agnostic",
    "npg_bound",
    "npg_closed_form",
    "npg_dimension_free",
    "npg_growing_steps",
    "npg_proof_steps",
    "npg_rate",
    "npg_sample_complexity",
    "npg_tightness",
    "npg_tightness_in_horizon",
    "npg_variants",
    "page_bias",
    "page_error_recursion",
    "page_error_sum",
    "page_guarantee",
    "performance_difference",
    "policy_smoothness",
    "projected_ascent_facts",
    "projected_bound",
    "projected_proof_steps",
    "projected_rate",
    "projected_stationarity",
    "proximal_batch_floor",
    "proximal_global_gap",
    "proximal_guarantee",
    "proximal_is_projected",
    "proximal_long_step",
    "proximal_proof_steps",
    "proximal_stationarity",
    "q_npg_agnostic",
    "q_npg_proof_steps",
    "q_npg_sample_complexity",
    "regret_adversaries",
    "regret_lemma",
    "regularizer_bias",
    "restart_effect",
    "reward_gradient_formula",
    "samplers_unbiased",
    "scheduled_complexity",
    "simulator_learning",
    "slip_barrier_smoothness",
    "slip_barrier_start",
    "slip_chain_mismatch",
    "slip_chain_resolvent",
    "slip_domination_domain",
    "slip_empty_subdifferential",
    "slip_exact_fit",
    "slip_feasible_directions",
    "slip_gradient_mapping",
    "slip_last_iterate",
    "slip_missing_probability",
    "slip_page_unbiased",
    "slip_unbounded_returns",
    "slip_uncentred_correction",
    "smoothness",
    "softmax_chain_time",
    "softmax_convergence",
    "softmax_staircase",
    "softmax_without_coverage",
    "stationarity_measures",
    "survey",
    "table_one",
    "tabular_worst_case",
    "trajectory_estimators",
    "trajectory_smoothness",
    "transfer_without_coverage",
    "vanishing_gradients",
    "worst_case",
]
