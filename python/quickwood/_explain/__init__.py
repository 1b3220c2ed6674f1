"""Says how good a model is and why: reports, importances, SHAP values, quantiles and proximities."""
