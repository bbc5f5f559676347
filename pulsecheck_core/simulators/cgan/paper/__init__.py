"""`cgan-paper`: the world agent of Coletta et al. (2021), which emits only limit orders."""
