"""Which pixels hold a surface: the two statistics, their thresholds at every count, and regions."""
