# Compositions are percent by mass, from ICRU Report 44. The densities of adipose and muscle are
# set to what patients show at 120 kVp, about -105 and 60 HU.
name: routine
materials:
  air:
    formula: N2
    density_g_ml: 1.0e-9  # scanners are calibrated so that air reads as a vacuum
  adipose:
    mass_percent: {H: 11.4, C: 59.8, "N": 0.7, O: 27.8, Na: 0.1, S: 0.1, Cl: 0.1}
    density_g_ml: 0.921
  muscle:  # stands for all lean tissue, organs and blood included
    mass_percent: {H: 10.2, C: 14.3, "N": 3.4, O: 71.0, Na: 0.1, P: 0.2, S: 0.3, Cl: 0.1, K: 0.4}
    density_g_ml: 1.064
  bone:  # cortical
    mass_percent: {H: 3.4, C: 15.5, "N": 4.2, O: 43.5, Na: 0.1, Mg: 0.2, P: 10.3, S: 0.3, Ca: 22.5}
    density_g_ml: 1.92
  iodine:  # blood with enough iodine that any artery lies inside the basis
    mass_percent:
      {H: 10.2, C: 11.0, "N": 3.3, O: 74.5, Na: 0.1, P: 0.1, S: 0.2, Cl: 0.3, K: 0.2, Fe: 0.1}
    density_g_ml: 1.06
    dissolved_mg_ml: {I: 40}
