# Published encoders. Each has the keys of `Preset`, in presets.py; docs/encoders.md lists them.
# Recipes and licences are as other tools' loaders report them, and not from the model cards.
#
# A stored bag is known by its weights and preprocessing, and not by the `options` here. So an
# option that is corrected, and changes features, needs a preset of a new name.

shared:
  - &imagenet {input_px: 224, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  - &half {input_px: 224, mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}
  - &optimus
    input_px: 224
    mean: [0.707223, 0.578729, 0.703617]
    std: [0.211883, 0.230117, 0.177517]
  - &hibou
    architecture: Dinov2WithRegistersModel
    input_px: 224
    mean: [0.7068, 0.5755, 0.722]
    std: [0.195, 0.2316, 0.1816]
    pooling: class
    licence: Apache-2.0
  - &lunit
    input_px: 224
    mean: [0.70322989, 0.53606487, 0.66096631]
    std: [0.21716536, 0.26081574, 0.20723464]
    pooling: class
    licence: Lunit non-commercial
  - &kaiko {<<: *half, pooling: class, licence: Kaiko non-commercial}
  - &swiglu {mlp_layer: SwiGLUPacked, act_layer: silu}

presets:
  resnet50-trunc:
    <<: *imagenet
    repository: resnet50.tv_in1k
    without: layer4
    pooling: model
    licence: BSD-3-Clause

  midnight:
    <<: *half
    repository: kaiko-ai/midnight
    revision: adc6b15679c981cce6f9b018bbad09d16eeeda9f
    pooling: class+mean
    licence: MIT
  midnight-spectra:
    <<: *half
    repository: medarc/Midnight-12k-SPECTRA
    revision: 49d0fe82391949964e7248abc0596a50b57a9247
    pooling: class+mean
    licence: MIT
  openmidnight-1.1:
    <<: *imagenet
    repository: medarc/OpenMidnight-1.1
    revision: a9ed8ab814124bcec8ab46c746b2bd3cc7e35b0e
    options: {img_size: 224}
    crop: 0.875
    pooling: class
    licence: Apache-2.0
  keep:
    <<: *imagenet
    repository: Astaxanthin/KEEP
    architecture: vit_large_patch16_224
    options: {init_values: 1e-5}
    file: model.safetensors
    ignore: '^(text\.|logit_scale)'
    rename: {'^visual\.': '', '^visual_head\.': head.layers., '(ls[12])\.weight$': '\1.gamma'}
    head: projection
    pooling: class
    licence: MIT

  h-optimus-0:
    <<: *optimus
    repository: bioptimus/H-optimus-0
    options: {init_values: 1e-5, dynamic_img_size: false}
    pooling: class
    licence: Apache-2.0
  h-optimus-1:
    <<: *optimus
    repository: bioptimus/H-optimus-1
    options: {init_values: 1e-5, dynamic_img_size: false}
    pooling: class
    licence: CC-BY-NC-ND-4.0
  h0-mini:
    <<: *optimus
    repository: bioptimus/H0-mini
    options: *swiglu
    pooling: class
    licence: CC-BY-NC-ND-4.0
  mettle:
    <<: *optimus
    repository: slideflow-labs/Mettle
    architecture: vit_giant_patch14_reg4_dinov2
    options: {init_values: 1e-5, img_size: 224}
    file: model.safetensors
    rename: {'^backbone\.': '', '^head\.P$': head.down, '^head\.Q$': head.up}
    head: refinement
    pooling: class+mean
    licence: CC-BY-NC-ND-4.0

  uni:
    <<: *imagenet
    repository: MahmoodLab/UNI
    architecture: vit_large_patch16_224
    options: {init_values: 1e-5, dynamic_img_size: true}
    pooling: class
    licence: CC-BY-NC-ND-4.0
  uni2-h:
    <<: *imagenet
    repository: MahmoodLab/UNI2-h
    architecture: vit_giant_patch14_224
    options:
      <<: *swiglu
      img_size: 224
      patch_size: 14
      depth: 24
      num_heads: 24
      embed_dim: 1536
      mlp_ratio: 5.33334
      init_values: 1e-5
      no_embed_class: true
      reg_tokens: 8
    pooling: class
    licence: CC-BY-NC-ND-4.0

  virchow:
    <<: *imagenet
    repository: paige-ai/Virchow
    options: *swiglu
    pooling: class+mean
    licence: Apache-2.0
  virchow2:
    <<: *imagenet
    repository: paige-ai/Virchow2
    options: *swiglu
    pooling: class+mean
    licence: CC-BY-NC-ND-4.0

  gigapath:
    <<: *imagenet
    repository: prov-gigapath/prov-gigapath
    crop: 0.875
    pooling: class
    licence: Apache-2.0, stated to be for research use
  gigapath-flash:  # its config.json names an architecture that only its own package has
    <<: *imagenet
    repository: prov-gigapath/prov-gigapath-flash
    architecture: vit_small_patch16_224
    options: {<<: *swiglu, mlp_ratio: 5.33334, init_values: 1e-5}
    file: pytorch_model.bin
    crop: 0.875
    pooling: class
    licence: Apache-2.0, though also reported as non-commercial

  gpfm:
    <<: *imagenet
    repository: majiabo/GPFM
    architecture: vit_large_patch14_dinov2
    options: {img_size: 224, init_values: 1e-5}
    file: GPFM.pth
    pooling: class
    licence: reported both as MIT and as CC-BY-NC-ND-4.0
  mstar:
    <<: *imagenet
    repository: Wangyh/mSTAR
    options: {init_values: 1e-5, dynamic_img_size: true}
    pooling: class
    licence: CC-BY-NC-ND-4.0
  phikon: {<<: *imagenet, repository: owkin/phikon, pooling: class, licence: Owkin non-commercial}
  phikon-v2:
    {<<: *imagenet, repository: owkin/phikon-v2, pooling: class, licence: Owkin non-commercial}
  hibou-b: {<<: *hibou, repository: histai/hibou-b}
  hibou-l: {<<: *hibou, repository: histai/hibou-L}
  lunit-s8: {<<: *lunit, repository: 1aurent/vit_small_patch8_224.lunit_dino}
  lunit-s16: {<<: *lunit, repository: 1aurent/vit_small_patch16_224.lunit_dino}
  kaiko-s8:
    {<<: *kaiko, repository: 1aurent/vit_small_patch8_224.kaiko_ai_towards_large_pathology_fms}
  kaiko-s16:
    {<<: *kaiko, repository: 1aurent/vit_small_patch16_224.kaiko_ai_towards_large_pathology_fms}
  kaiko-b8:
    {<<: *kaiko, repository: 1aurent/vit_base_patch8_224.kaiko_ai_towards_large_pathology_fms}
  kaiko-b16:
    {<<: *kaiko, repository: 1aurent/vit_base_patch16_224.kaiko_ai_towards_large_pathology_fms}
  kaiko-l14:
    <<: *kaiko
    repository: 1aurent/vit_large_patch14_reg4_dinov2.kaiko_ai_towards_large_pathology_fms
    options: {img_size: 224}

aliases:
  h-optimus: h-optimus-0
  prov-gigapath: gigapath
  uni2: uni2-h
  1aurent/vit_large_patch14_reg4_224.kaiko_ai_towards_large_pathology_fms: kaiko-l14

# Encoders that cannot be built without other code: a pattern for their names, and what they need.
unsupported:
  '(mahmoodlab/)?conch': the `conch` package
  '(mahmoodlab/)?(conch[-_]?v1[._]?5|titan)': its repository's own code
  'ctranspath|1aurent/.*\.ctranspath': a patched timm
  '(genbio-ai/)?genbio-pathfm': its repository's own code
  '([^/]+/)?(rudolfv-?2[^/]*|phaet|mascaret)': its repository's own code
  '(paige-ai/)?prism2?|chief|cobra': its own code, as it encodes whole slides
