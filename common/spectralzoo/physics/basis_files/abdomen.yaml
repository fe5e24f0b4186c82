# The MMDX paper's basis for patients. Compositions are ICRU Report 44's; the densities and the
# iodine are set to give the authors' CT numbers at 100 and Sn140 kVp.
name: abdomen
materials:
  air: {formula: N2, density_g_ml: 1.0e-9}
  adipose:
    mass_percent: {H: 11.4, C: 59.8, "N": 0.7, O: 27.8, Na: 0.1, S: 0.1, Cl: 0.1}
    density_g_ml: 0.925
  muscle: &muscle
    mass_percent: {H: 10.2, C: 14.3, "N": 3.4, O: 71.0, Na: 0.1, P: 0.2, S: 0.3, Cl: 0.1, K: 0.4}
    density_g_ml: 1.069
  iodine:
    <<: *muscle
    dissolved_mg_ml: {I: 11.25}
