# On the board, in this folder, with model.tflite, labels.txt and image.jpg in ./data:
#   ./run-on-board --compose > compose.override.yaml    # the device, its group, the libraries
#   docker compose up
services:
  app:
    build: example
    image: vx-example
    command: [python, /app/classify.py, /data/model.tflite, /data/labels.txt, /data/image.jpg]
    network_mode: none
    cap_drop: [ALL]
    volumes:
      - ./data:/data:ro
      - vx-cache:/var/cache/vx

volumes:
  vx-cache:
    name: vx-cache
