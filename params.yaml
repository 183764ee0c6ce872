# Which experiments and searches to run. papers/protocols.yaml has the settings that they start
# from, and docs/reference.md explains each key.
format: 1

profile: demo  # demo: minutes, no download. paper: the real data at the papers' scale.
seeds: null    # a cap on each experiment's number of seeds, such as 3
skip: []       # datasets to leave out, such as [miniimagenet, core50]
retune: []     # searches under `tuning` to run again, in place of the choices in results/
reuse: false   # true takes the runs that results/ has from there, and trains only the others
settings: {}   # changes to every run that has the setting, such as {lr: 0.01}

execution:
  executor: local  # or slurm
  jobs: null       # local worker processes; null uses every core
  device: auto     # or any torch device, such as cpu or cuda:1
  slurm: {partition: null, account: null, minutes: 240, gpus: 0, memory_gb: 8, parallel: 256}

# Each experiment has a notebook of the same name. A list of values under `settings` is swept.
experiments:
  hm_table1_datasets:
    benchmarks: [mnist-perm, cifar-perm]

  hm_fig3_bperm:
    benchmarks:
      mnist-bperm: {block: [1, 2, 4, 7, 14]}
      cifar-bperm: {block: [1, 2, 4, 8, 16]}
    methods: [single]
    seeds: 10
    settings: {tasks: 2, plain_first: true, model: [mlp, cnn]}
    demo: {seeds: 2, settings: {samples: 1200, test_samples: 300}}

  hm_fig4_mnist:
    benchmarks: [mnist-perm, mnist-rota, mnist-bperm]
    methods: &hm_methods [single, ewc, oewc, imm, imm/mode, hm, hm/literal, multitask, independent]
    seeds: 10

  hm_fig5_forty_tasks:
    benchmarks: [mnist-perm]
    methods: [single, ewc, oewc, imm, imm/mode, hm, hm/literal, kfac, oewc/edge, hm/edge]
    seeds: 10
    settings: {tasks: 40, meta_tasks: 50}
    demo: {settings: {tasks: 10, meta_tasks: 3, samples: 2400}}

  hm_fig6_cifar:
    benchmarks: [cifar-perm, cifar-rota, cifar-bperm, cifar-perm-long]
    methods: *hm_methods
    seeds: 4

  hm_fig7_ior:
    benchmarks: [mnist-perm, cifar-perm]
    methods: [single, ewc, oewc, imm, imm/mode, hm, hm/literal]
    seeds: {mnist-perm: 10, cifar-perm: 4}

  hm_constant_alpha:
    benchmarks: [mnist-perm]
    methods: [hm, hm/mean-alpha, oewc, oewc/alpha-1, oewc/sweep, hm/implicit, oewc/implicit, ewc/implicit]
    seeds: {mnist-perm: 10, hm/implicit: 30, oewc/implicit: 30}

  hm_transfer:
    benchmarks: [mnist-bperm, cifar-bperm]
    methods: [single, oewc, hm/from-mnist, hm/from-cifar]
    seeds: 5

  hm_readings:
    benchmarks: [mnist-perm]
    methods: [hm, hm/two-layers, oewc/two-layers, hm/batch-fisher, hm/scalar-target, hm/adam, hm/literal, oewc]
    seeds: 5

  hm_beyond_kfac:
    benchmarks: [mnist-perm, mnist-rota, mnist-bperm]
    methods:
      [single, ewc, oewc, oewc/implicit, imm, imm/mode, hm, kfac, kfac/rank-40, multitask, independent,
       oewc/decades, oewc/implicit-decades, kfac/decades]
    seeds: {mnist-perm: 10, mnist-rota: 10, mnist-bperm: 10, oewc/decades: 3, oewc/implicit-decades: 3, kfac/decades: 3}
    demo: {seeds: 1, settings: {samples: 1000, test_samples: 500}}

  nccl_table1_parameters:
    benchmarks: [pmnist, split-cifar, split-miniimagenet, split-core50]

  nccl_table2_benchmarks:
    benchmarks: [pmnist, split-cifar, split-miniimagenet, split-core50]
    methods: [gem, agem, mer, mir, ctn, nccl, independent, offline, er, er-distill, derpp, nccl/frozen]
    seeds: 10
    demo: {seeds: {pmnist: 2, split-cifar: 1, split-miniimagenet: 1, split-core50: 1}}

  nccl_fig2_memory:
    benchmarks: [split-cifar, split-miniimagenet, pmnist]
    methods: [nccl, ctn, mir, gem, offline]
    seeds: 10
    settings: {memory: [50, 100, 150, 200, 250]}
    demo: {seeds: {pmnist: 2, split-cifar: 1, split-miniimagenet: 1}, settings: {memory: [20, 50]}}

  nccl_table3_ccll:
    benchmarks: [split-cifar, split-miniimagenet]
    methods: [ccll, ccll/trained, nccl]
    seeds: 10
    demo: {seeds: 1}

  nccl_ablation:
    benchmarks: [pmnist]
    methods:
      [nccl, nccl/no-weight-calibration, nccl/no-feature-calibration, nccl/no-term-a, nccl/no-term-b,
       nccl/frozen, nccl/inner-distillation, er, er/memory-batch, er-distill, er-distill/memory-batch]
    seeds: &shared_with_table2 {pmnist: 5, nccl: 10, nccl/frozen: 10}

  nccl_readings:
    benchmarks: [pmnist]
    methods:
      [nccl, nccl/frozen, nccl/task-fisher, nccl/no-term-a, nccl/identity, nccl/identity-frozen,
       nccl/incoming, nccl/incoming-frozen, nccl/combined, nccl/combined-frozen]
    seeds: *shared_with_table2

  nccl_beyond_replay:
    benchmarks: [split-cifar]
    methods: [nccl, nccl/best, nccl/best-frozen, ctn, er, er-distill, derpp]
    seeds: 5
    demo: {seeds: 1}

  nccl_replay_ladder:
    benchmarks: [split-cifar]
    methods: [er, er-distill, er-distill/averaged, er-distill/aided, nccl/best, nccl/aided, ctn, ctn/aided]
    seeds: {split-cifar: 5, nccl/aided: 3, ctn/aided: 3}
    demo: {seeds: 1}

  nccl_replay_passes:
    benchmarks: [split-cifar, split-miniimagenet]
    methods: [ctn, ctn/separate, nccl, nccl/separate]
    seeds: 3
    demo: {seeds: 1}

  nccl_class_incremental:
    benchmarks: [split-mnist, split-cifar10]
    methods: [nccl/class-il, nccl/class-il-frozen, er/class-il, derpp/class-il, er-ace/class-il]
    seeds: {split-mnist: 10, split-cifar10: 3}
    demo:
      seeds: {split-mnist: 2, split-cifar10: 1}
      settings: {samples: 200, test_samples: 200, outer_lr: 0.001}

# A variant is a method with some settings changed.
variants:
  imm/mode: {merge: mode}
  hm/literal: {meta_base: literal}
  hm/mean-alpha: {control: mean}
  hm/from-mnist: {meta_benchmark: mnist-bperm}
  hm/from-cifar: {meta_benchmark: cifar-bperm}
  hm/two-layers: {depth: 2, meta_depth: 2}
  hm/batch-fisher: {fisher: batch}
  hm/scalar-target: {meta_loss: scalar}
  hm/adam: {meta_optimiser: adam}
  hm/implicit: {implicit: true}
  hm/edge: {meta_lr: 0.0015}  # the best score of hm_forty_tasks, from which it steps back
  ewc/implicit: {implicit: true}
  oewc/edge: {alpha: 3}  # as hm/edge
  oewc/two-layers: {depth: 2}
  oewc/alpha-1: {alpha: 1}
  oewc/sweep: {alpha: [0.1, 0.3, 1, 3, 10, 30, 100]}
  oewc/implicit: {implicit: true}
  oewc/decades: {alpha: &decades [0.1, 1, 10, 100, 1000]}
  oewc/implicit-decades: {implicit: true, alpha: *decades}
  kfac/decades: {alpha: *decades}
  kfac/rank-40: {rank: 40}  # stores no more than HM
  ccll/trained: {base: trained}
  independent/fresh: {start: fresh}
  offline/ten-epochs: {epochs: 10}
  nccl/frozen: {outer_lr: 0}
  nccl/no-weight-calibration: {calibrate: features}
  nccl/no-feature-calibration: {calibrate: weights}
  nccl/no-term-a: {importance: none}
  nccl/no-term-b: {beta: 0}
  nccl/inner-distillation: {distill: 10}
  nccl/task-fisher: {importance: task}
  nccl/identity: {initial_lambda: 0}
  nccl/identity-frozen: {initial_lambda: 0, outer_lr: 0}
  nccl/incoming: {current: incoming}
  nccl/incoming-frozen: {current: incoming, outer_lr: 0}
  nccl/combined: {importance: task, initial_lambda: 0, current: incoming, distill: 10}
  nccl/combined-frozen: {importance: task, initial_lambda: 0, current: incoming, distill: 10, outer_lr: 0}
  nccl/best: &best  # the winner of cifar_nccl_readings
    {current: incoming, distill: 20, outer_lr: 0.0045, lr: 0.01, steps: 1}
  nccl/best-frozen: {<<: *best, outer_lr: 0}
  er-distill/averaged: {average: 0.998, lr: 0.03, steps: 4, distill: 20}  # the winner of cifar_averaging
  er-distill/aided:  # the winner of cifar_aids
    {augment: crop-flip, crop_padding: 2, average: 0.99, lr: 0.003, steps: 4, distill: 20}
  nccl/aided:  # the winner of cifar_aids_nccl
    {<<: *best, augment: crop-flip, crop_padding: 4, average: 0.99, lr: 0.03, steps: 2}
  ctn/aided:  # the winner of cifar_aids_ctn
    {augment: crop-flip, crop_padding: 2, average: 0.998, lr: 0.01, steps: 4, distill: 20}
  ctn/separate: {replay_pass: separate}
  nccl/separate: {replay_pass: separate}
  er/memory-batch: {current: memory}
  er-distill/memory-batch: {current: memory}
  nccl/class-il: {scenario: class}
  nccl/class-il-frozen: {scenario: class, outer_lr: 0}
  er/class-il: {scenario: class}
  derpp/class-il: {scenario: class}
  er-ace/class-il: {scenario: class}

# Searches on tuning streams. Methods of one search get the same number of configurations.
tuning:
  hm_mnist: &hm
    benchmarks: [mnist-perm, mnist-rota, mnist-bperm]
    axes: {ewc: [alpha], oewc: [alpha], hm: [meta_lr]}
    seeds: 3
    step_back: true
    configurations: 4
    most_configurations: 8
  hm_forty_tasks: &forty {<<: *hm, benchmarks: [mnist-perm], tasks: 40, settings: {meta_tasks: 50}}
  hm_cifar: {<<: *hm, benchmarks: [cifar-perm, cifar-rota, cifar-bperm]}
  hm_cifar_long: {<<: *hm, benchmarks: [cifar-perm-long]}
  hm_literal_long: {<<: *hm, benchmarks: [cifar-perm-long], axes: {hm/literal: [meta_lr]}}
  hm_literal:
    <<: *hm
    benchmarks: [mnist-perm, mnist-rota, mnist-bperm, cifar-perm, cifar-rota, cifar-bperm]
    axes: {hm/literal: [meta_lr]}
  hm_literal_forty_tasks: {<<: *forty, axes: {hm/literal: [meta_lr]}}
  hm_other_readings:
    <<: *hm
    benchmarks: [mnist-perm]
    axes:
      {hm/two-layers: [meta_lr], oewc/two-layers: [alpha], hm/batch-fisher: [meta_lr],
       hm/scalar-target: [meta_lr], hm/adam: [meta_lr]}
  hm_stable_step:
    <<: *hm
    benchmarks: [mnist-perm]
    axes: {ewc/implicit: [alpha], oewc/implicit: [alpha], hm/implicit: [meta_lr]}
  hm_implicit: {<<: *hm, benchmarks: [mnist-rota, mnist-bperm], axes: {oewc/implicit: [alpha]}}
  # cifar-perm-long has the fewest epochs at which plain SGD forgets 5 points.
  cifar_perm_forgetting:
    benchmarks: [cifar-perm]
    apply: false
    score: forgetting
    settings: {pixels: standardised}
    values: {epochs: [1, 2, 4, 8]}
    axes: {single: [epochs]}
    seeds: 3
    configurations: 4
    most_configurations: 4
  kfac_strength:  # the best mean over these benchmarks is kfac's default, for every benchmark
    benchmarks: [mnist-perm, mnist-rota, mnist-bperm]
    apply: false
    settings: {alpha: 1}
    values: {alpha: [0.3, 1, 3, 10, 30, 100]}
    axes: {kfac: [alpha]}
    configurations: 6
    most_configurations: 6
  pmnist:
    benchmarks: [pmnist]
    axes:
      gem: [lr, margin]
      agem: [lr]
      mer: [lr, gamma]
      mir: [lr]
      ctn: [lr, outer_lr, distill]
      nccl: [lr, outer_lr, beta]
      independent: [lr]
      offline: [lr]
      er: [lr]
      er-distill: [lr, distill]
      derpp: [lr, logit_weight]
    configurations: 6
    most_configurations: 12
  pmnist_readings:
    benchmarks: [pmnist]
    settings: {outer_lr: 0.001}  # start from the choice of the search above
    axes:
      nccl/task-fisher: [lr, outer_lr, beta]
      nccl/identity: [lr, outer_lr, beta]
      nccl/incoming: [lr, outer_lr, beta]
      nccl/combined: [lr, outer_lr, beta]
      nccl/no-feature-calibration: [lr, outer_lr, beta]  # loses λ's doubling, so needs its own rate
      nccl/frozen: [lr]
      nccl/identity-frozen: [lr]
      nccl/incoming-frozen: [lr]
      nccl/combined-frozen: [lr]
    configurations: 6
    most_configurations: 12
  class_mnist: &class
    benchmarks: [split-mnist]
    settings: {outer_lr: 0.001}  # pMNIST's choice; at the default of 0.1 NCCL falls to chance
    axes:
      nccl/class-il: [lr, outer_lr, beta]
      nccl/class-il-frozen: [lr]
      er/class-il: [lr]
      derpp/class-il: [lr, logit_weight]
      er-ace/class-il: [lr]
    configurations: 6
    most_configurations: 12
  class_cifar10:
    benchmarks: [split-cifar10]
    settings: {samples: 2500}  # a quarter of each task
    values: {steps: [1, 2, 4]}
    axes:
      nccl/class-il: [outer_lr, lr, steps, beta]
      nccl/class-il-frozen: [lr, steps]
      er/class-il: [lr, steps]
      derpp/class-il: [lr, steps, logit_weight]
      er-ace/class-il: [lr, steps]
    configurations: 8
    most_configurations: 8

  # Two questions about the ResNet protocol. A value is adopted, for every method alike, if it
  # raises the mean of these methods' scores; for `init`, each at its better rate.
  cifar_statistics:
    benchmarks: [split-cifar]
    apply: false
    settings: {tasks: 6, lr: 0.01, init: default, statistics: running}
    values: {statistics: [running, recomputed]}
    axes: {independent: [statistics], ccll/trained: [statistics], er: [statistics], agem: [statistics], nccl: [statistics]}
    configurations: 2
    most_configurations: 2
  cifar_init:
    benchmarks: [split-cifar]
    apply: false
    settings: {tasks: 6, lr: 0.01, init: default, statistics: recomputed}
    values: {init: [default, paddle], lr: [0.01, 0.03]}
    axes: {independent: [init, lr], ccll/trained: [init, lr], er: [init, lr], agem: [init, lr]}
    configurations: 4
    most_configurations: 4

  # Every Split CIFAR-100 search has the same budget. They are apart so that each can be published
  # when it ends. All take starting values from papers/protocols.yaml.
  cifar_independent: &cifar
    benchmarks: [split-cifar]
    settings: {tasks: 6}
    values: {steps: [1, 2, 4]}
    axes: {independent: [lr, steps]}
    configurations: 8
    most_configurations: 8
  cifar_ccll: {<<: *cifar, axes: {ccll: [module_lr, lr, steps], ccll/trained: [lr, steps]}}
  cifar_offline: {<<: *cifar, axes: {offline: [lr, steps]}}
  cifar_er: {<<: *cifar, axes: {er: [lr, steps], mer: [lr, steps, gamma]}}
  cifar_distillation: {<<: *cifar, axes: {er-distill: [lr, steps, distill], derpp: [lr, steps, logit_weight]}}
  cifar_mir: {<<: *cifar, axes: {mir: [lr, steps]}}
  cifar_agem: {<<: *cifar, axes: {agem: [lr, steps]}}
  cifar_gem: {<<: *cifar, axes: {gem: [lr, steps, margin]}}
  cifar_ctn_nccl: {<<: *cifar, axes: {ctn: [lr, steps, outer_lr, distill], nccl: [outer_lr, beta, lr, steps]}}
  # NCCL's best chance: readings N7, N9, N4, N1 and N5, alone and together, on a larger budget.
  cifar_nccl_readings:
    <<: *cifar
    apply: false
    settings: {tasks: 6, lr: 0.03, outer_lr: 0.015}  # start from the choice of the search above
    values:
      {current: [memory, incoming], distill: [0, 20], initial_lambda: [1, 0], importance: [step, task],
       lambda_position: [before-norm, after-norm], steps: [1, 2, 4]}
    # `steps` is last, since more of them would slow every later trial.
    axes: {nccl: [current, distill, initial_lambda, importance, lambda_position, outer_lr, beta, lr, steps]}
    configurations: 16
    most_configurations: 16
  # Aids: averaged weights, then augmentation as well. The winners are the averaged and aided variants.
  cifar_averaging:
    <<: *cifar
    apply: false
    settings: {tasks: 6, average: 0.99}
    values: &aid_values {average: [0.99, 0.998], crop_padding: [2, 4], steps: [1, 2, 4]}
    axes: {er-distill: [average, lr, steps, distill]}
  cifar_aids: &aids
    <<: *cifar
    apply: false
    settings: {tasks: 6, augment: crop-flip, crop_padding: 2, average: 0.99}
    values: *aid_values
    axes: {er-distill: &aid_axes [average, lr, steps, crop_padding, distill]}
  cifar_aids_ctn: {<<: *aids, axes: {ctn: *aid_axes}}
  cifar_aids_nccl: {<<: *aids, axes: {nccl/best: *aid_axes}}

  miniimagenet:  # Split CIFAR-100's tuned values, with a check of the rate
    benchmarks: [split-miniimagenet]
    start_from: split-cifar
    settings: {tasks: 3}  # all that the spare classes make
    axes:
      {independent: [lr], ccll: [lr], ccll/trained: [lr], ctn: [lr], nccl: [lr], er-distill: [lr], offline: [lr],
       mer: [lr], mir: [lr], agem: [lr], gem: [lr], er: [lr], derpp: [lr]}
    configurations: 3
    most_configurations: 3
  split:
    benchmarks: [split-core50]
    settings: {tasks: 3}
    axes:
      {gem: [lr, margin], agem: [lr], mer: [lr, gamma], mir: [lr], ctn: [lr, outer_lr, distill],
       nccl: [lr, outer_lr, beta], ccll: [module_lr, lr], ccll/trained: [lr], independent: [lr],
       offline: [lr], er: [lr], er-distill: [lr, distill], derpp: [lr, logit_weight]}
    configurations: 3
    most_configurations: 4
