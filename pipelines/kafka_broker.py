"""Run a single-node Kafka broker on loopback until it is stopped. It needs Java 17 and Maven.

    python pipelines/kafka_broker.py --port 9092 --data kafka-data

It has no authentication, and is for trying things out.
"""

import argparse
import base64
import os
import socket
import subprocess
import uuid
from pathlib import Path

KAFKA_VERSION = "4.4.0"
JARS = Path.home() / ".cache" / "stream-boost" / f"kafka-{KAFKA_VERSION}"

POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"""

SETTINGS = """process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:{controller_port}
log.dirs={logs}
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
"""


def fetch_jars() -> Path:
    """Return the folder of Kafka's jars, which Maven fetches the first time."""
    jars, draft = JARS / "jars", JARS / "draft"
    if not jars.exists():
        JARS.mkdir(parents=True, exist_ok=True)
        (JARS / "pom.xml").write_text(POM)
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={draft}"]
        subprocess.run(["mvn", "--batch-mode", "--quiet", *goal], cwd=JARS, check=True)
        draft.rename(jars)
    return jars


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data", type=Path, default=Path("kafka-data"))
    args = parser.parse_args()

    logs, settings = args.data.resolve() / "logs", args.data / "server.properties"
    args.data.mkdir(parents=True, exist_ok=True)
    settings.write_text(
        SETTINGS.format(port=args.port, controller_port=free_port(), logs=logs.as_posix())
    )
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    java = ["java", "-Xmx512m", quiet, "-cp", str(fetch_jars() / "*")]
    if not logs.exists():
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        formatting = ["format", f"--cluster-id={cluster}", f"--config={settings}"]
        subprocess.run([*java, "kafka.tools.StorageTool", *formatting], check=True)
    print(f"Starting Kafka on 127.0.0.1:{args.port}", flush=True)
    os.execvp("java", [*java, "kafka.Kafka", str(settings)])  # so that a signal reaches the broker


if __name__ == "__main__":
    main()
