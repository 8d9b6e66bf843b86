"""The stream models, by the names that commands and pipelines give them."""

from stream_boost.estimators.blended import StreamBoostClassifier
from stream_boost.estimators.online import OnlineAdaBoostClassifier
from stream_boost.estimators.windowed import WindowedAdaBoostClassifier

NAMED_MODELS = {
    "blended": StreamBoostClassifier,
    "windowed": WindowedAdaBoostClassifier,
    "online": OnlineAdaBoostClassifier,
}
