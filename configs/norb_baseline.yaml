# HTM and LeNet7 on standard NORB, at eight training sizes (appendix A).
# tcoh run --config=norb_baseline --workdir=runs/norb_baseline
# Ten minutes on one core. HTM runs from 66 % to 88, and LeNet7 from 72 to 91.
# One training serves the five folds. For five separate trainings, add --config.runs=5.
experiment: baseline
data: {name: norb}
runs: 1
strategies: [htm/supt, lenet7/supt]
lenet: {local_contrast: true}
lenet_training: {steps: 1000, minibatch: 100}
htm: {level3_sharpness: 6, level3_floor: 5, winners: 32, output_sharpness: 0.5}
hsr: {step: 0.02}
cases:
  20: {baseline.patterns: 20, baseline.jittered: 800, lenet_training.steps: 400}
  50: {baseline.patterns: 50, baseline.jittered: 2000, lenet_training.steps: 600}
  100: {baseline.patterns: 100}
  200: {baseline.patterns: 200}
  500: {baseline.patterns: 500}
  1000: {baseline.patterns: 1000}
  2000: {baseline.patterns: 2000}
  4860: {baseline.patterns: 4860}
