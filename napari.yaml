name: napari-ucm
display_name: napari-ucm
categories: [Segmentation, Annotation, Measurement]
contributions:
  commands:
    - id: napari-ucm.widget
      title: Hierarchical segmentation
      python_name: napari_ucm.gui.dock:Dock
    - id: napari-ucm.compare
      title: Compare segmentation methods
      python_name: napari_ucm.gui.panels.compare:CompareMethods
    - id: napari-ucm.read_work
      title: Open saved work
      python_name: napari_ucm.gui.plugin.readers:work_reader
    - id: napari-ucm.read_berkeley
      title: Open Berkeley ground truth or a ucm2 map
      python_name: napari_ucm.gui.plugin.berkeley_reader:get_reader
    - id: napari-ucm.sample_photo
      title: Open a photo
      python_name: napari_ucm.gui.plugin.samples:photo
    - id: napari-ucm.sample_microscopy
      title: Open a stained tissue section
      python_name: napari_ucm.gui.plugin.samples:microscopy
    - id: napari-ucm.sample_tissue_2d
      title: Generate 2D tissue
      python_name: napari_ucm.gui.plugin.samples:tissue_2d
    - id: napari-ucm.sample_tissue_3d
      title: Generate 3D tissue
      python_name: napari_ucm.gui.plugin.samples:tissue_3d
  widgets:
    - command: napari-ucm.widget
      display_name: Hierarchical segmentation
    - command: napari-ucm.compare
      display_name: Compare methods
  readers:
    - command: napari-ucm.read_work
      filename_patterns: ["*.ucm"]
    - command: napari-ucm.read_berkeley
      filename_patterns: ["*.mat", "*.seg"]
  sample_data:
    - command: napari-ucm.sample_photo
      key: photo
      display_name: Photo
    - command: napari-ucm.sample_microscopy
      key: microscopy
      display_name: Stained tissue section
    - command: napari-ucm.sample_tissue_2d
      key: tissue-2d
      display_name: Generated tissue with ground truth (2D)
    - command: napari-ucm.sample_tissue_3d
      key: tissue-3d
      display_name: Generated tissue with ground truth (3D)
  menus:
    napari/layers/segment:
      - command: napari-ucm.widget
    napari/layers/annotate:
      - command: napari-ucm.widget
    napari/layers/measure:
      - command: napari-ucm.compare
