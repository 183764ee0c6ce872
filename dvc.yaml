# plan → data → tune → train → notebook. docs/architecture.md explains the stages.
# The commands take only a folder and a name: settings are read and checked in Python.
stages:
  plan:
    cmd: clrepro stage plan build/${profile}
    deps: [params.yaml, papers, plugins, results, src/clrepro]
    outs:
      - build/${profile}/plan

  data:
    foreach: &datasets [mnist, cifar10, cifar100, miniimagenet, core50, own]  # own: plugins/datasets
    do:
      cmd: clrepro stage data build/${profile} ${item}
      deps:
        - build/${profile}/plan/data/${item}.json
      outs:
        - build/${profile}/data/${item}

  tune:
    foreach: *datasets
    do:
      cmd: clrepro stage tune build/${profile} ${item}
      deps:
        - build/${profile}/plan/tuning/${item}.json
        - build/${profile}/data/${item}
        - src/clrepro/runs/search.py
      outs:
        - build/${profile}/tuning/${item}.json

  # Experiments are grouped by the datasets that they need. A plan file holds a digest of the code
  # behind each of its methods, so editing a method reruns only the experiments that use it.
  train_mnist:
    foreach:
      - hm_fig4_mnist
      - hm_fig5_forty_tasks
      - hm_constant_alpha
      - hm_readings
      - hm_beyond_kfac
      - nccl_ablation
      - nccl_readings
    do: &train
      cmd: clrepro stage train build/${profile} ${item}
      deps:
        - build/${profile}/plan/${item}.json
        - build/${profile}/data/mnist
        - build/${profile}/tuning/mnist.json
        - build/${profile}/data/own
        - build/${profile}/tuning/own.json
        - src/clrepro/runs
      outs:
        - build/${profile}/experiments/${item}.json
        - build/${profile}/runs/${item}
        - build/${profile}/checkpoints/${item}

  train_hm:
    foreach: [hm_table1_datasets, hm_fig3_bperm, hm_fig6_cifar, hm_fig7_ior, hm_transfer]
    do: &train_on_cifar10
      <<: *train
      deps:
        - build/${profile}/plan/${item}.json
        - build/${profile}/data/mnist
        - build/${profile}/data/cifar10
        - build/${profile}/tuning/mnist.json
        - build/${profile}/tuning/cifar10.json
        - build/${profile}/data/own
        - build/${profile}/tuning/own.json
        - src/clrepro/runs

  train_class:
    foreach: [nccl_class_incremental]
    do: *train_on_cifar10

  train_nccl:
    foreach:
      [nccl_table1_parameters, nccl_table2_benchmarks, nccl_fig2_memory, nccl_table3_ccll, nccl_beyond_replay,
       nccl_replay_ladder, nccl_replay_passes]
    do:
      <<: *train
      deps:
        - build/${profile}/plan/${item}.json
        - build/${profile}/data/mnist
        - build/${profile}/data/cifar100
        - build/${profile}/data/miniimagenet
        - build/${profile}/data/core50
        - build/${profile}/tuning/mnist.json
        - build/${profile}/tuning/cifar100.json
        - build/${profile}/tuning/miniimagenet.json
        - build/${profile}/tuning/core50.json
        - build/${profile}/data/own
        - build/${profile}/tuning/own.json
        - src/clrepro/runs

  notebook:
    foreach:
      - hm_table1_datasets
      - hm_fig3_bperm
      - hm_fig4_mnist
      - hm_fig5_forty_tasks
      - hm_fig6_cifar
      - hm_fig7_ior
      - hm_constant_alpha
      - hm_transfer
      - hm_readings
      - hm_beyond_kfac
      - nccl_table1_parameters
      - nccl_table2_benchmarks
      - nccl_fig2_memory
      - nccl_table3_ccll
      - nccl_ablation
      - nccl_readings
      - nccl_beyond_replay
      - nccl_replay_ladder
      - nccl_replay_passes
      - nccl_class_incremental
    do:
      cmd: clrepro stage notebook build/${profile} ${item}
      deps:
        - notebooks/${item}.ipynb
        - build/${profile}/experiments/${item}.json
        - build/${profile}/runs/${item}
        - papers
        - src/clrepro/metrics.py
        - src/clrepro/notebook.py
        - src/clrepro/report
      outs:
        - build/${profile}/figures/${item}
        - build/${profile}/notebooks/${item}.ipynb
        - build/${profile}/curves/${item}
      metrics:
        - build/${profile}/metrics/${item}

plots:
  - build/${profile}/curves: {template: .dvc/curves.json, x: after, y: accuracy}
  - build/${profile}/figures/hm_beyond_kfac/hm_beyond_kfac.png
  - build/${profile}/figures/hm_beyond_kfac/hm_beyond_kfac_alpha.png
  - build/${profile}/figures/hm_constant_alpha/hm_constant_alpha.png
  - build/${profile}/figures/hm_constant_alpha/hm_constant_alpha_implicit.png
  - build/${profile}/figures/hm_fig3_bperm/hm_fig3_bperm.png
  - build/${profile}/figures/hm_fig3_bperm/hm_fig3_bperm_examples.png
  - build/${profile}/figures/hm_fig4_mnist/hm_fig4_mnist.png
  - build/${profile}/figures/hm_fig5_forty_tasks/hm_fig5_forty_tasks.png
  - build/${profile}/figures/hm_fig6_cifar/hm_fig6_cifar.png
  - build/${profile}/figures/hm_fig7_ior/hm_fig7_ior.png
  - build/${profile}/figures/hm_readings/hm_readings.png
  - build/${profile}/figures/hm_transfer/hm_transfer.png
  - build/${profile}/figures/nccl_ablation/nccl_ablation.png
  - build/${profile}/figures/nccl_beyond_replay/nccl_beyond_replay.png
  - build/${profile}/figures/nccl_class_incremental/nccl_class_incremental.png
  - build/${profile}/figures/nccl_fig2_memory/nccl_fig2_memory.png
  - build/${profile}/figures/nccl_readings/nccl_readings.png
  - build/${profile}/figures/nccl_replay_ladder/nccl_replay_ladder.png
  - build/${profile}/figures/nccl_replay_passes/nccl_replay_passes.png
  - build/${profile}/figures/nccl_table2_benchmarks/nccl_table2_benchmarks.png
  - build/${profile}/figures/nccl_table3_ccll/nccl_table3_ccll_plot.png
