"""Find the shortest word that loses under 5 % against floats, and what it saves on the link."""

import spadsketch as ss

BINS, PHOTONS, LINK = 4613, 337, 921600

scene = ss.lab.Scene(irf=ss.IRF.gaussian(20), bins=BINS, photons=PHOTONS, sbr=6.82)
results = ss.lab.sweep(scene, ss.lab.grid(harmonics=10, bits=range(4, 9)))
for result in results:
    print(f"{result.settings['bits']} bits: RMSE {result.rmse.value:.2f} bins")

enough = next(result.settings["bits"] for result in results if result.rmse_over_floats.high < 1.05)
for bits in (enough, 12):
    cost = ss.lab.budget(ss.Config(rows=32, cols=32, bins=BINS, word_bits=bits), photons=PHOTONS, link=LINK)
    print(f"{bits}-bit words: {cost.bytes_per_frame} bytes a frame, {cost.frames_per_second:.1f} frames a second")
