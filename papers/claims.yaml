# Every claim of both papers as a test. docs/report.md explains the verdicts.
#
# `a` and `b` name cells: a label, then any swept settings. A claim is judged once for each of its
# benchmarks, metrics and `each` values. The tests:
#   beats     a is better than every b (paired over seeds, unless `paired` is false)
#   close     a is within 2 points of b
#   steadier  a varies less over seeds than b
#   above, below   a's metric lies above or below `bound`, or the paper's number for the label `printed`
# The numbers in numbers.csv are claims too. `ours` marks a question that the paper does not ask.
# Claims of your own go in a file of this shape beside it, such as my_claims.yaml.
format: 1

# The verdicts that the README spells out.
headlines:
- {claim: hm-middle-blocks-mnist, condition: model=mlp}
- {claim: hm-best-mnist, benchmark: mnist-perm}
- {claim: hm-best-mnist, benchmark: mnist-rota}
- {claim: hm-best-mnist, benchmark: mnist-bperm}
- {claim: hm-best-cifar-long}
- {claim: implicit-beats-hm, benchmark: mnist-bperm}
- {claim: hm-beats-constant-when-stable}
- {claim: nccl-best, benchmark: pmnist}
- {claim: nccl-best, benchmark: split-cifar}
- {claim: nccl-best, benchmark: split-miniimagenet}
- {claim: best-reading-passes-paper}
- {claim: best-reading-beats-ctn}
- {claim: best-reading-beats-replay}
- {claim: calibration-helps-best-reading}
- {claim: distillation-helps}
- {claim: replay-passes-paper}
- {claim: replay-passes-paper-unaugmented}
- {claim: replay-beats-aided}
- {claim: aided-ctn-passes-paper}
- {claim: nccl-beats-replay-class-il, benchmark: split-mnist}
- {claim: nccl-beats-replay-class-il, benchmark: split-cifar10}

claims:
- id: hm-middle-blocks-mnist
  experiment: hm_fig3_bperm
  text: Middle block sizes cause the most forgetting
  test: beats
  metrics: [first_loss]
  benchmarks: [mnist-bperm]
  each: {model: [mlp, cnn]}
  a: single block=4
  b: [single block=1, single block=14]
  paired: false
- id: hm-middle-blocks-cifar
  experiment: hm_fig3_bperm
  text: Middle block sizes cause the most forgetting
  test: beats
  metrics: [first_loss]
  benchmarks: [cifar-bperm]
  each: {model: [mlp, cnn]}
  a: single block=4
  b: [single block=1, single block=16]
  paired: false

- &hm_best
  id: hm-best-mnist
  experiment: hm_fig4_mnist
  text: HM beats the other sequential methods
  test: beats
  metrics: [acc, f]
  benchmarks: [mnist-perm, mnist-rota, mnist-bperm]
  a: hm
  b: [single, ewc, oewc, imm, imm/mode]
- &hm_literal
  <<: *hm_best
  id: hm-literal-best-mnist
  text: HM, with Algorithm 1 read literally, beats the other sequential methods
  a: hm/literal
- &hm_steady
  <<: *hm_best
  id: hm-steady-mnist
  text: HM varies less over seeds than EWC
  test: steadier
  metrics: [acc]
  b: [ewc]
- <<: *hm_best
  id: hm-few-parameters
  text: HM keeps no more parameters than the alternatives
  metrics: [parameters]
  benchmarks: [mnist-perm]
  b: [oewc, imm/mode]

- <<: *hm_best
  id: hm-best-forty
  experiment: hm_fig5_forty_tasks
  text: If searches step back from divergence, HM still beats the others after forty tasks
  metrics: [acc, watched]
  benchmarks: [mnist-perm]
- <<: *hm_best
  id: hm-beats-oewc-forty-at-edge
  experiment: hm_fig5_forty_tasks
  ours: true
  text: If neither steps back from its best tuning score, HM beats online EWC after forty tasks
  metrics: [acc, watched]
  benchmarks: [mnist-perm]
  a: hm/edge
  b: [oewc/edge]
- <<: *hm_literal
  id: hm-literal-best-forty
  experiment: hm_fig5_forty_tasks
  text: HM, with Algorithm 1 read literally, still beats the others after forty tasks
  metrics: [acc]
  benchmarks: [mnist-perm]

- {<<: *hm_best, id: hm-best-cifar, experiment: hm_fig6_cifar, benchmarks: &cifar [cifar-perm, cifar-rota, cifar-bperm]}
- {<<: *hm_literal, id: hm-literal-best-cifar, experiment: hm_fig6_cifar, benchmarks: *cifar}
- {<<: *hm_steady, id: hm-steady-cifar, experiment: hm_fig6_cifar, benchmarks: *cifar}
- &long
  <<: *hm_best
  id: hm-best-cifar-long
  experiment: hm_fig6_cifar
  ours: true
  text: Where plain SGD does forget, HM beats the other sequential methods
  benchmarks: [cifar-perm-long]
- {<<: *long, id: penalty-helps-cifar-long, text: "Where plain SGD does forget, online EWC beats it", a: oewc, b: [single]}

- id: hm-alpha-rises
  experiment: hm_fig7_ior
  text: α is small at a task boundary and grows during the task
  test: above
  bound: 0
  metrics: [alpha_rise]
  benchmarks: [mnist-perm, cifar-perm]
  a: hm
- id: hm-alpha-band
  experiment: hm_fig7_ior
  text: α stays within a band, which we take to be a factor of ten
  test: below
  bound: 10
  metrics: [alpha_span]
  benchmarks: [mnist-perm, cifar-perm]
  a: hm
- <<: *hm_best
  id: hm-least-step-forgetting
  experiment: hm_fig7_ior
  text: HM has the least step forgetting
  metrics: [sf]
  benchmarks: [mnist-perm, cifar-perm]

- id: hm-beats-constant
  experiment: hm_constant_alpha
  text: Controlling α beats holding it constant
  test: beats
  metrics: [acc]
  benchmarks: [mnist-perm]
  a: hm
  b: [oewc, oewc/alpha-1, hm/mean-alpha]
- &stable
  id: hm-beats-constant-when-stable
  experiment: hm_constant_alpha
  ours: true
  text: With a step that cannot diverge, controlling α beats holding it constant
  test: beats
  metrics: [acc]
  benchmarks: [mnist-perm]
  a: hm/implicit
  b: [oewc/implicit, ewc/implicit]
- {<<: *stable, id: hm-close-to-constant-when-stable, text: "With that step, HM is close to online EWC", test: close, b: [oewc/implicit]}

- id: hm-transfers-to-cifar
  experiment: hm_transfer
  ours: true
  text: A meta-model from MNIST does as well on CIFAR-10 as one from CIFAR-10
  test: close
  metrics: [acc]
  benchmarks: [cifar-bperm]
  a: hm/from-mnist
  b: [hm/from-cifar]
- id: hm-transfers-to-mnist
  experiment: hm_transfer
  ours: true
  text: A meta-model from CIFAR-10 does as well on MNIST as one from MNIST
  test: close
  metrics: [acc]
  benchmarks: [mnist-bperm]
  a: hm/from-cifar
  b: [hm/from-mnist]

- id: hm-readings-agree
  experiment: hm_readings
  ours: true
  text: Other readings of the paper give the same accuracy
  test: close
  metrics: [acc]
  benchmarks: [mnist-perm]
  a: hm
  b: [hm/two-layers, hm/batch-fisher, hm/scalar-target, hm/adam, hm/literal]

- &kfac
  id: kfac-best
  experiment: hm_beyond_kfac
  ours: true
  text: K-FAC, at one strength, beats HM and its tuned baselines
  test: beats
  metrics: [acc]
  benchmarks: [mnist-perm, mnist-rota, mnist-bperm]
  a: kfac
  b: [hm, ewc, oewc, oewc/implicit, imm, imm/mode]
- {<<: *kfac, id: kfac-low-rank, text: K-FAC beats HM at HM's storage, a: kfac/rank-40, b: [hm]}
- {<<: *kfac, id: implicit-beats-hm, text: Online EWC with an implicit step beats HM, a: oewc/implicit, b: [hm]}
- &target {<<: *kfac, id: kfac-89, text: K-FAC passes our target of 89%, test: above, bound: 89, b: [], benchmarks: [mnist-perm, mnist-rota]}
- {<<: *target, id: kfac-80, text: K-FAC passes our target of 80%, bound: 80, benchmarks: [mnist-bperm]}
- &forty {<<: *target, id: kfac-72, text: K-FAC passes our target of 72% after forty tasks, bound: 72, experiment: hm_fig5_forty_tasks, benchmarks: [mnist-perm]}
- {<<: *forty, id: kfac-forty, text: K-FAC beats HM after forty tasks, test: beats, bound: 0, b: [hm]}

- &nccl_best
  id: nccl-best
  experiment: nccl_table2_benchmarks
  text: NCCL beats every online baseline
  test: beats
  metrics: [acc, fm, la]
  benchmarks: [pmnist, split-cifar, split-miniimagenet, split-core50]
  a: nccl
  b: [gem, agem, mer, mir, ctn]
- <<: *nccl_best
  id: nccl-close-to-independent
  text: NCCL is close to Independent
  test: close
  metrics: [acc]
  benchmarks: [pmnist]
  b: [independent]
- <<: *nccl_best
  id: nccl-beats-independent
  text: NCCL beats Independent
  metrics: [acc]
  benchmarks: [split-cifar, split-miniimagenet]
  b: [independent]
- <<: *nccl_best
  id: nccl-learns-better-than-independent
  text: NCCL learns each task better than Independent
  metrics: [la]
  benchmarks: [pmnist, split-cifar, split-miniimagenet]
  b: [independent]
- <<: *nccl_best
  id: nccl-beats-controls
  ours: true
  text: NCCL beats the controls that have no trained calibrators
  metrics: [acc]
  b: [er, er-distill, derpp, nccl/frozen]

- &nccl_memory
  id: nccl-best-at-every-memory
  experiment: nccl_fig2_memory
  text: NCCL beats CTN, MIR and GEM at every memory size
  test: beats
  metrics: [acc]
  benchmarks: [split-cifar, split-miniimagenet]
  each: {memory: [50, 100, 150, 200, 250]}
  a: nccl
  b: [ctn, mir, gem]
- {<<: *nccl_memory, id: nccl-best-at-every-memory-pmnist, ours: true, benchmarks: [pmnist]}
- <<: *nccl_memory
  id: nccl-passes-offline
  text: With a large memory NCCL passes Offline
  each: {memory: [250]}
  b: [offline]
- {<<: *nccl_memory, id: memory-helps-nccl, text: More memory helps NCCL, each: {}, a: nccl memory=250, b: [nccl memory=50]}
- {<<: *nccl_memory, id: memory-helps-ctn, text: More memory helps CTN, each: {}, a: ctn memory=250, b: [ctn memory=50]}
- {<<: *nccl_memory, id: memory-helps-mir, text: More memory helps MIR, each: {}, a: mir memory=250, b: [mir memory=50]}
- {<<: *nccl_memory, id: memory-helps-gem, text: More memory helps GEM, each: {}, a: gem memory=250, b: [gem memory=50]}

- &ccll
  id: nccl-beats-ccll
  experiment: nccl_table3_ccll
  text: NCCL beats CCLL
  test: beats
  metrics: [acc]
  benchmarks: [split-cifar, split-miniimagenet]
  a: nccl
  b: [ccll]
- {<<: *ccll, id: ccll-trained-better, text: Training CCLL's base helps it, a: ccll/trained}
- {<<: *ccll, id: ccll-trained-close, text: CCLL with a trained base is close to NCCL, test: close, a: ccll/trained, b: [nccl]}

- &calibration
  id: nccl-parts-help
  experiment: nccl_ablation
  ours: true
  text: Each part of NCCL adds accuracy
  test: beats
  metrics: [acc]
  benchmarks: [pmnist]
  a: nccl
  b: [nccl/no-weight-calibration, nccl/no-feature-calibration, nccl/no-term-a, nccl/no-term-b, nccl/frozen]
- <<: *calibration
  id: nccl-beats-same-sampling
  text: NCCL beats ER that samples as it does
  b: [er/memory-batch, er-distill/memory-batch]
- <<: *calibration
  id: nccl-inner-distillation-helps
  text: Distillation in the inner loss helps NCCL
  a: nccl/inner-distillation
  b: [nccl]

- &reading
  <<: *calibration
  id: calibration-helps
  experiment: nccl_readings
  text: Training the calibrators helps, under our default readings
  b: [nccl/frozen]
- {<<: *reading, id: calibration-helps-n1, text: "Training the calibrators helps, with Λ taken at each task's end", a: nccl/task-fisher}
- {<<: *reading, id: calibration-helps-n4, text: "Training the calibrators helps, starting from λ = 0", a: nccl/identity, b: [nccl/identity-frozen]}
- {<<: *reading, id: calibration-helps-n7, text: "Training the calibrators helps, on the incoming batch", a: nccl/incoming, b: [nccl/incoming-frozen]}
- {<<: *reading, id: calibration-helps-combined, text: "Training the calibrators helps, with those three readings and inner distillation", a: nccl/combined, b: [nccl/combined-frozen]}

- &class
  id: nccl-beats-replay-class-il
  experiment: nccl_class_incremental
  ours: true
  text: With no task at test time, NCCL beats replay without calibrators
  test: beats
  metrics: [acc]
  benchmarks: [split-mnist, split-cifar10]
  a: nccl/class-il
  b: [er/class-il, derpp/class-il, er-ace/class-il]
- {<<: *class, id: calibration-helps-class-il, text: "With no task at test time, training the calibrators helps", b: [nccl/class-il-frozen]}
- {<<: *class, id: ace-beats-er-class-il, text: "With no task at test time, ER-ACE beats ER", a: er-ace/class-il, b: [er/class-il]}

- &best_reading
  id: best-reading-beats-ctn
  experiment: nccl_beyond_replay
  ours: true
  text: NCCL's best reading beats CTN
  test: beats
  metrics: [acc]
  benchmarks: [split-cifar]
  a: nccl/best
  b: [ctn]
- {<<: *best_reading, id: best-reading-beats-literal, text: NCCL's best reading beats the literal one, b: [nccl]}
- {<<: *best_reading, id: best-reading-beats-replay, text: NCCL's best reading beats replay without calibrators, b: [er, er-distill, derpp]}
- {<<: *best_reading, id: calibration-helps-best-reading, text: "Training the calibrators helps, under the best reading", b: [nccl/best-frozen]}
- {<<: *best_reading, id: best-reading-passes-paper, text: NCCL's best reading passes the paper's number, test: above, printed: nccl, b: []}

- &ladder
  <<: *best_reading
  id: distillation-helps
  experiment: nccl_replay_ladder
  text: Distillation helps ER
  a: er-distill
  b: [er]
- {<<: *ladder, id: averaging-helps, text: Averaged weights help ER with distillation, a: er-distill/averaged, b: [er-distill]}
- {<<: *ladder, id: augmentation-helps, text: Augmentation helps it further, a: er-distill/aided, b: [er-distill/averaged]}
- &replay_passes
  <<: *ladder
  id: replay-passes-paper
  text: "With averaged weights and augmentation, replay passes the paper's number for NCCL"
  test: above
  printed: nccl
  a: er-distill/aided
  b: []
- {<<: *replay_passes, id: replay-passes-paper-unaugmented, text: "Without augmentation, replay passes the paper's number for NCCL", a: er-distill/averaged}
- {<<: *ladder, id: replay-beats-aided, text: "With the same aids, plain replay beats NCCL and CTN", a: er-distill/aided, b: [nccl/aided, ctn/aided]}
- {<<: *replay_passes, id: aided-nccl-passes-paper, text: "With those aids, NCCL passes its paper's number", a: nccl/aided}
- {<<: *replay_passes, id: aided-ctn-passes-paper, text: "With those aids, CTN passes the paper's number for NCCL", a: ctn/aided}

- &passes
  id: separate-passes-keep-more
  experiment: nccl_replay_passes
  ours: true
  text: With separate passes, CTN forgets less
  test: beats
  metrics: [fm]
  benchmarks: [split-cifar, split-miniimagenet]
  a: ctn/separate
  b: [ctn]
- {<<: *passes, id: separate-passes-help-nccl, text: Separate passes help NCCL, metrics: [acc], a: nccl/separate, b: [nccl]}
- {<<: *passes, id: nccl-beats-ctn-separate, text: "With separate passes, NCCL beats CTN", metrics: [acc], a: nccl/separate, b: [ctn/separate]}
