name: ovascope
display_name: Ovascope
contributions:
  commands:
    - id: ovascope.panel
      title: Open the Ovascope panel
      python_name: ovascope.viewer.app:WindowPanel
    - id: ovascope.read
      title: Open a whole-slide image, or its annotations
      python_name: ovascope.viewer.reader:get_reader
  widgets:
    - command: ovascope.panel
      display_name: Ovascope
  readers:
    - command: ovascope.read
      filename_patterns:
        ["*.svs", "*.ndpi", "*.mrxs", "*.scn", "*.bif", "*.svslide", "*.vms", "*.vmu", "*.czi", "*.avs",
         "*.dcm", "*.tif", "*.tiff", "*.btf", "*.png", "*.jpg", "*.jpeg",
         "*.geojson", "*.json", "*.geojson.gz", "*.json.gz", "*.zip", "*.xml", "*.ndpa"]
