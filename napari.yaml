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
      python_name: napari_ucm.gui.readers:work_reader
    - id: napari-ucm.read_image
      title: Open an image with its axes, channels and voxel size
      python_name: napari_ucm.gui.readers:image_reader
    - id: napari-ucm.write
      title: Export labels
      python_name: napari_ucm.gui.writers:write
    - id: napari-ucm.read_berkeley
      title: Open Berkeley ground truth or a ucm2 map
      python_name: napari_ucm.gui.readers:berkeley_reader
    - id: napari-ucm.sample_photo
      title: Open a photo
      python_name: napari_ucm.gui.samples:photo
    - id: napari-ucm.sample_microscopy
      title: Open a stained tissue section
      python_name: napari_ucm.gui.samples:microscopy
    - id: napari-ucm.sample_tissue_2d
      title: Generate 2D tissue
      python_name: napari_ucm.gui.samples:tissue_2d
    - id: napari-ucm.sample_tissue_3d
      title: Generate 3D tissue
      python_name: napari_ucm.gui.samples:tissue_3d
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
    - command: napari-ucm.read_image
      accepts_directories: true
      filename_patterns: [
        "*.tif", "*.tiff", "*.btf", "*.tf8", "*.tf2", "*.lsm", "*.stk", "*.svs", "*.qptiff", "*.ndpi",
        "*.scn", "*.png", "*.jpg", "*.jpeg", "*.jfif", "*.jp2", "*.bmp", "*.gif", "*.webp", "*.avif",
        "*.pgm", "*.ppm", "*.pbm", "*.heic", "*.heif", "*.npy", "*.zarr", "*.czi", "*.nd2", "*.lif",
        "*.mrc", "*.mrcs", "*.map", "*.rec", "*.st", "*.mrc.gz", "*.map.gz", "*.h5", "*.hdf5", "*.hdf",
        "*.he5", "*.nii", "*.nii.gz", "*.nrrd", "*.nhdr"
      ]
  writers:
    - command: napari-ucm.write
      display_name: Labels as TIFF with voxel size
      layer_types: [labels]
      filename_extensions: [.tif, .tiff]
    - command: napari-ucm.write
      display_name: Labels as OME-Zarr
      layer_types: [labels]
      filename_extensions: [.zarr]
    - command: napari-ucm.write
      display_name: Region table
      layer_types: [labels]
      filename_extensions: [.csv]
    - command: napari-ucm.write
      display_name: COCO JSON
      layer_types: [labels]
      filename_extensions: [.json]
    - command: napari-ucm.write
      display_name: YOLO segmentation
      layer_types: [labels]
      filename_extensions: [.txt]
    - command: napari-ucm.write
      display_name: QuPath GeoJSON
      layer_types: [labels]
      filename_extensions: [.geojson]
    - command: napari-ucm.write
      display_name: ImageJ ROIs
      layer_types: [labels]
      filename_extensions: [.zip]
    - command: napari-ucm.write
      display_name: Meshes
      layer_types: [labels]
      filename_extensions: [.ply, .obj, .stl]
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
