"""What the server makes of the repository's models: it warms them up, reports their faults, and picks the detector."""

import logging
from traceback import format_exc

from engine import Model
from engine.backends.memory import give_back
from schemas import DataType, ModelUnavailableError, OpserveError, TensorInfo, UnknownModelError, UnsupportedError
from schemas.errors import one_of, quote
from service.core.errors import InternalError
from service.core.jobs import Jobs
from service.core.logs import log


class Models:
    def __init__(self, jobs: Jobs) -> None:
        self.jobs, self.repository = jobs, jobs.engine.repository
        self.detector_is_broken = False

    @property
    def names(self) -> list[str]:
        return self.repository.names

    def load_all(self) -> None:
        """Whatever goes wrong with one model, the others are served."""
        for name in self.names:
            try:
                self._warm_up(self.get(name))
            except InternalError:
                continue  # It has been logged with its cause.
            except OpserveError as error:
                self.repository.reject(name, ModelUnavailableError(str(error)))
                log(logging.ERROR, "a model cannot be served", model=name, detail=str(error))
            except Exception as error:
                self._note_crash(name, error)
            else:
                log(logging.INFO, "a model is loaded", model=name)
            give_back()
        try:
            if self.jobs.settings.detector:
                self.detector()
        except OpserveError as error:
            self.detector_is_broken = True
            log(logging.ERROR, "the detector cannot be served", detail=str(error))

    def get(self, name: str) -> Model:
        try:
            return self.repository.model(name)
        except OpserveError:
            raise
        except Exception as error:
            self._note_crash(name, error)
            return self.repository.model(name)

    def detector(self, name: str | None = None) -> Model:
        """The one of this name, or else the one that the settings name, or else the only one."""
        if name is not None:
            return _as_detector(name, self.get(name))
        if name := self.jobs.settings.detector:
            try:
                return _as_detector(name, self.get(name))
            except (UnknownModelError, UnsupportedError) as error:
                raise ModelUnavailableError(f"OPSERVE_DETECTOR is wrong: {error}") from None
        broken = [name for name in self.names if self.trouble(name)]
        found = [name for name in self.names if name not in broken and _is_detector(self.get(name))]
        if len(found) == 1:
            return self.get(found[0])
        if broken and not found:
            raise ModelUnavailableError(f"the folder has no detector that can be served: {self.trouble(broken[0])}")
        there = f"{one_of(found)} could be it; set OPSERVE_DETECTOR" if found else "the model folder has none"
        raise UnknownModelError(f"expected one detector, a graph that gives boxes and scores, and {there}")

    def label(self, name: str) -> str:
        """The model's label in metrics, which only the folder's own names may reach."""
        return f"model:{name}" if name in self.repository else ""

    def trouble(self, name: str) -> str | None:
        """Why a model of the folder cannot be served. It may have to load the model."""
        try:
            self.get(name)
        except OpserveError as error:
            return error.detail
        return None

    def readiness(self) -> dict[str, bool]:
        """Whether each model can be served, of those that have been read. It never waits."""
        return {name: version.error is None for name, version in self.repository.versions().items()}

    def _warm_up(self, model: Model) -> None:
        """A model whose sizes are all stated is planned, so that no request waits for that."""
        if (infos := _only_infos(model)) is not None:
            estimate = model.estimate(infos)
            nbytes = sum(info.nbytes for info in estimate.tensors.values())
            self.jobs.settings.enforce("max_output_bytes", nbytes, "the outputs take {} bytes")
            self.jobs.check_work(estimate)
            model.configure(infos)

    def _note_crash(self, name: str, error: Exception) -> None:
        self.repository.reject(name, InternalError(f"the server failed to load {quote(name)}; its log has the cause"))
        log(logging.ERROR, "a model cannot be served", model=name, detail=repr(error), traceback=format_exc())


def _is_detector(model: Model) -> bool:
    return len(model.inputs) == 1 and {"boxes", "scores"} <= set(model.outputs)


def _as_detector(name: str, model: Model) -> Model:
    if not _is_detector(model):
        raise UnsupportedError(f"a detector takes one input and gives boxes and scores, and {quote(name)} does not")
    return model


def _only_infos(model: Model) -> dict[str, TensorInfo] | None:
    """The metadata of its inputs as clients usually send them, if it takes only one shape."""
    infos = {}
    for name, spec in model.inputs.items():
        if not spec.data_type or spec.shape is None or None in spec.shape:
            return None
        infos[name] = TensorInfo.parse({"data_type": DataType.of(spec.data_type.dtype), "shape": spec.shape})
    return infos
