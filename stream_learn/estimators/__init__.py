"""The learners as River estimators, and the blend behind scikit-learn's."""
