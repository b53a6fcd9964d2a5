# An application's image is the board image and the application.
ARG BASE=vx-board:latest
FROM ${BASE}
COPY classify.py /app/
CMD ["python", "/app/classify.py", "--help"]
