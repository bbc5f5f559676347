"""The two conditional GAN world agents."""

SIMULATORS = {"cgan": f"{__name__}.simulator:Cgan", "cgan-paper": f"{__name__}.simulator:CganPaper"}
