"""Published values, recomputed with the built-in methods."""

from pgviz.lessons.reference import bandit3, lake, one_parameter, words

SECTIONS = {
    "The corridor, solved exactly": one_parameter.compare_exact_values,
    "The corridor, played 20,000 times": one_parameter.compare_sampled_returns,
    "The published run": one_parameter.compare_published_run,
    "The bandit's estimates, at θ = 0.4": one_parameter.compare_bandit_stds,
    "The corridor's estimates": one_parameter.compare_corridor_stds,
    "Figures 13.1 and 13.2, from 400 runs or more": one_parameter.compare_book_figures,
    "The three-armed bandit, solved exactly": bandit3.compare_exact_values,
    "The three-armed bandit's mean estimates": bandit3.compare_mean_estimates,
    "GAE's exact bias on the lake": lake.compare_gae_biases,
    "Actor-critic's mean estimate on the lake": lake.compare_learner_means,
    f"Words, with {words.BATCH_SIZE} replies an update": words.compare_word_optima,
}
