# Each benchmark's protocol and each method's starting values. Later entries win, and a method
# ignores the `settings` that it does not have. A setting named nowhere keeps the default that its
# class gives it. docs/hm.md and docs/nccl.md say where the values come from.
# Results on a benchmark whose entries you have edited are stamped "off protocol".
format: 1

# Where a paper's experiment departs from its benchmark's protocol. Any other change is labelled.
experiments:
  hm_fig3_bperm: {tasks: 2, plain_first: true}
  hm_fig5_forty_tasks: {tasks: 40, meta_tasks: 50}

layers:
# HM paper
- benchmarks: &hm [mnist-perm, mnist-rota, mnist-bperm, cifar-perm, cifar-rota, cifar-bperm, cifar-perm-long]
  settings: {tasks: 10, model: mlp, width: 50, depth: 4, lr: 0.05, batch_size: 100}
- benchmarks: &hm_cifar [cifar-perm, cifar-rota, cifar-bperm, cifar-perm-long]
  settings: {tasks: 5}
- benchmarks: [mnist-rota, cifar-rota]
  settings: {max_angle: 180}
- benchmarks: [mnist-bperm]
  settings: {block: 4}
- benchmarks: [cifar-bperm]
  settings: {block: 8}

# NCCL paper
- benchmarks: [pmnist, perm-NAME]  # NAME stands for a dataset of the user's
  settings: {tasks: 20, samples: 1000, model: mlp, width: 256, depth: 2, lr: 0.03, batch_size: 10, steps: 4}
  methods:
    er: {lr: 0.1}
    gem: {lr: 0.1}
    agem: {lr: 0.1}
    mir: {lr: 0.05}
    derpp: {lr: 0.1}
- benchmarks: &split [split-cifar, split-miniimagenet, split-core50, split-NAME,
                      split-cifar10]
  settings:
    {tasks: 20, model: resnet, width: 20, lr: 0.03, batch_size: 10, steps: 2,
     outer_lr: 0.05, beta: 20, inner_steps: 1, embedding: 64}
  methods:
    er: {lr: 0.1}
    gem: {lr: 0.1}
    mer: {lr: 0.1}
    mir: {lr: 0.1}
    er-distill: {distill: 20}
    derpp: {logit_weight: 0.1, label_weight: 0.5}
    ctn: {lr: 0.01, distill: 20}
    nccl: {lr: 0.01}
- benchmarks: [split-miniimagenet]
  settings: {tasks: 17}
- benchmarks: [split-core50]
  settings: {tasks: 10, model: pretrained, lr: 0.003, outer_lr: 0.03, replay: 32, beta: 2}
  methods:
    er-distill: {distill: 2}
    ctn: {distill: 2}
- benchmarks: [pmnist, perm-NAME, split-cifar, split-miniimagenet, split-core50, split-NAME, split-cifar10]
  methods:
    multitask: {steps: 1}
    offline: {steps: 1, epochs: 10}

# The revision of the ResNet protocol; docs/nccl.md gives each source. `steps` starts a search.
- benchmarks: [split-cifar, split-miniimagenet, split-core50, split-cifar10]
  settings: {statistics: recomputed}
  methods:
    gem: {steps: 1}
    agem: {steps: 1}
    mir: {steps: 1}
    er: {steps: 1}
    derpp: {steps: 1}
    ctn: {steps: 4, inner_steps: 2}
    er-distill: {steps: 4}
    ccll: {steps: 1, initial_gate: 0, module_lr: 0.03}
    independent: {steps: 1, start: previous}
    offline: {epochs: 2}
- benchmarks: [split-cifar]
  settings: {class_order: natural}

# Ours
- benchmarks: [cifar-perm-long]  # docs/hm.md gives the reasons
  settings: {pixels: standardised, epochs: 4, meta_tasks: 8}
- benchmarks: [split-cifar10]
  settings: {tasks: 5, classes_per_task: 2}
- benchmarks: [split-mnist]
  settings: {tasks: 5, classes_per_task: 2, model: mlp, width: 100, depth: 2, lr: 0.03, batch_size: 10, steps: 1}
- benchmarks: [perm-NAME]  # at pMNIST's rates the MLP stays at chance on photographs
  settings: {lr: 0.01}

# The demo: less data, fewer tasks and smaller networks. Small batches keep enough steps to learn.
- profile: demo
  benchmarks: *hm
  settings: {tasks: 4, batch_size: 20, meta_tasks: 3, meta_lr: 0.03, trace_every: 5}
- profile: demo
  benchmarks: *hm_cifar
  settings: {tasks: 3, samples: 3000, test_samples: 500}
- profile: demo
  benchmarks: [cifar-perm-long]
  settings: {samples: 600}
- profile: demo
  benchmarks: [pmnist, perm-NAME]
  settings: {tasks: 4, samples: 500, test_samples: 500, width: 100, steps: 2}
  methods:
    offline: {steps: 1, epochs: 3}
- profile: demo
  benchmarks: *split
  settings:
    {tasks: 2, samples: 200, model: resnet, width: 6, lr: 0.05, steps: 2,
     memory: 20, replay: 10, candidates: 20, reference: 20}
  methods:
    offline: {epochs: 2}
