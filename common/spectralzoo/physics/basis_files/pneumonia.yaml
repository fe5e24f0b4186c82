# The MMDX paper's basis for pneumonia. It gives no values for fibrous tissue, which here is the
# tissue of 80 to 120 HU in Schneider et al. (Phys Med Biol 45:459, 2000), at the density of 100 HU.
name: pneumonia
materials:
  air: {formula: N2, density_g_ml: 1.0e-9}
  adipose:
    mass_percent: {H: 11.4, C: 59.8, "N": 0.7, O: 27.8, Na: 0.1, S: 0.1, Cl: 0.1}
    density_g_ml: 0.921
  muscle:
    mass_percent: {H: 10.2, C: 14.3, "N": 3.4, O: 71.0, Na: 0.1, P: 0.2, S: 0.3, Cl: 0.1, K: 0.4}
    density_g_ml: 1.064
  fibrous:
    mass_percent: {H: 9.4, C: 20.7, "N": 6.2, O: 62.2, Na: 0.6, S: 0.6, Cl: 0.3}
    density_g_ml: 1.12
