model=trial.ctl
search_direction=both
p_forward=0.05
p_backward=0.01
continuous_covariates=X1,X2,X3

[test_relations]
CL=X1,X2,X3
V=X1,X2,X3

[valid_states]
continuous=1,5
