# The AAPM breast phantom. Compositions are fitted to its attenuation from 20 to 80 keV. The values
# are HU in our simulation of its scanner: the tissues' means, and pure calcification at 8 cm depth.
name: breast
energies: [50kVp, 80kVp]
beam_hardened: true
materials:
  air:
    formula: N2
    density_g_ml: 1.0e-9
    values: [-1000, -1000]
  adipose:
    mass_percent: {H: 11.2, C: 58.0, "N": 1.0, O: 29.4, P: 0.1, S: 0.2, Cl: 0.1}
    density_g_ml: 0.9485
    values: [-111, -75]
  fibroglandular:
    mass_percent: {H: 10.6, C: 27.5, "N": 3.0, O: 58.5, P: 0.1, S: 0.2, Cl: 0.1}
    density_g_ml: 1.0157
    values: [1, 12]
  calcification:
    formula: Ca10(PO4)6(OH)2
    density_g_ml: 1.89
    values: [7439, 4716]
