# The MMDX paper's basis for its cancer tasks: the routine materials without iodine.
name: oncology
materials:
  air: {formula: N2, density_g_ml: 1.0e-9}
  adipose:
    mass_percent: {H: 11.4, C: 59.8, "N": 0.7, O: 27.8, Na: 0.1, S: 0.1, Cl: 0.1}
    density_g_ml: 0.921
  muscle:
    mass_percent: {H: 10.2, C: 14.3, "N": 3.4, O: 71.0, Na: 0.1, P: 0.2, S: 0.3, Cl: 0.1, K: 0.4}
    density_g_ml: 1.064
  bone:
    mass_percent: {H: 3.4, C: 15.5, "N": 4.2, O: 43.5, Na: 0.1, Mg: 0.2, P: 10.3, S: 0.3, Ca: 22.5}
    density_g_ml: 1.92
