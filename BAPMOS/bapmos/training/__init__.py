"""Training a site model from contoured cases."""
