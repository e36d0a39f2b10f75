"""Population PK fits, covariate searches and simulation studies."""
