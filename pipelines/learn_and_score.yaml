# python -m apache_beam.yaml.main --yaml_pipeline_file=pipelines/learn_and_score.yaml --runner=FnApiRunner
#
# Reads events.parquet, which has the columns id, time and label. One learner publishes
# models, and Score, which any number of workers can run, uses them.
pipeline:
  transforms:
    - type: ReadFromParquet
      name: Records
      config:
        path: events.parquet
    - type: ScoreAndLearn
      name: Learn
      input: Records
      config:
        id: id
        time: time
        publish_every: 100
    - type: Score
      input:
        records: Records
        models: Learn.models
      config:
        id: id
        time: time
    - type: WriteToParquet
      name: WritePredictions
      input: Score.predictions
      config:
        path: predictions
    - type: WriteToParquet
      name: WriteRejected
      input: Learn.rejected
      config:
        path: rejected

providers:
  - type: python
    config: {}
    transforms:
      Score: stream_boost.beam.Score
      ScoreAndLearn: stream_boost.beam.ScoreAndLearn
      TrainOnWindows: stream_boost.beam.TrainOnWindows
      WriteModels: stream_boost.beam.WriteModels
