"""What a Vulkan device offers, and whether that is enough for a shader."""

from collections.abc import Iterator, Sequence
from typing import Any

from refimpl.errors import DeviceError, InputError, import_extra
from refimpl.harness.device import Unusable
from refimpl.harness.reflection import Shader
from refimpl.outcome import DeviceInfo

try:
    vk = import_extra("vulkan", "vulkan")
except OSError:
    raise DeviceError(
        "the Vulkan loader is not installed. On Debian: apt-get install libvulkan1 "
        "mesa-vulkan-drivers",
        "missing",
    ) from None

FAILURES = (vk.VkError, vk.VkException, KeyError)  # the last is a result that the bindings lack

# Each feature to enable, with the SPIR-V capability that needs it, if one does. Robust access
# keeps a kernel that runs past the guard band from taking the GPU down.
CORE_FEATURES = {
    "robustBufferAccess": None,
    "shaderFloat64": 10,
    "shaderInt64": 11,
    "shaderInt16": 22,
    "shaderStorageImageReadWithoutFormat": 55,
    "shaderStorageImageWriteWithoutFormat": 56,
}
# Structure: the minor version that has it, the extension that has it before, and its features.
_LATER_FEATURES: dict[str, tuple[int, str, dict[str, int | None]]] = {
    "16BitStorage": (
        1,
        "",
        {
            "storageBuffer16BitAccess": 4433,
            "uniformAndStorageBuffer16BitAccess": 4434,
            "storagePushConstant16": 4435,
        },
    ),
    "VariablePointers": (1, "", {"variablePointersStorageBuffer": 4441, "variablePointers": 4442}),
    "8BitStorage": (
        2,
        "VK_KHR_8bit_storage",
        {
            "storageBuffer8BitAccess": 4448,
            "uniformAndStorageBuffer8BitAccess": 4449,
            "storagePushConstant8": 4450,
        },
    ),
    "ShaderFloat16Int8": (2, "VK_KHR_shader_float16_int8", {"shaderFloat16": 9, "shaderInt8": 39}),
    "ScalarBlockLayout": (2, "VK_EXT_scalar_block_layout", {"scalarBlockLayout": None}),
    "UniformBufferStandardLayout": (
        2,
        "VK_KHR_uniform_buffer_standard_layout",
        {"uniformBufferStandardLayout": None},
    ),
    "ShaderSubgroupExtendedTypes": (
        2,
        "VK_KHR_shader_subgroup_extended_types",
        {"shaderSubgroupExtendedTypes": None},
    ),
    "VulkanMemoryModel": (
        2,
        "VK_KHR_vulkan_memory_model",
        {"vulkanMemoryModel": 5345, "vulkanMemoryModelDeviceScope": 5346},
    ),
    "Maintenance4": (3, "VK_KHR_maintenance4", {"maintenance4": None}),
    "ImageRobustness": (3, "VK_EXT_image_robustness", {"robustImageAccess": None}),
    "ShaderIntegerDotProduct": (
        3,
        "VK_KHR_shader_integer_dot_product",
        {"shaderIntegerDotProduct": 6019},
    ),
}
# In the order of both their capabilities, from 61, and a device's bits for them.
_SUBGROUP_OPERATIONS = [
    f"GL_KHR_shader_subgroup_{name}"
    for name in "basic vote arithmetic ballot shuffle shuffle_relative clustered quad".split()  # noqa: SIM905
]
_CAPABILITIES = {
    **CORE_FEATURES,
    **{name: needs for *_, each in _LATER_FEATURES.values() for name, needs in each.items()},
    **{name: 61 + bit for bit, name in enumerate(_SUBGROUP_OPERATIONS)},
    "shaderFloatControls2": 6029,
}
FLOAT_CONTROLS = "VK_KHR_shader_float_controls"  # part of Vulkan 1.2
FLOAT_CONTROLS_2 = "VK_KHR_shader_float_controls2"
HOST_IMPORT = "VK_EXT_external_memory_host"
SPIRV_1_4 = "VK_KHR_spirv_1_4"
_MODE_FAMILIES = {
    "Denorm": "denormBehaviorIndependence",
    "RoundingMode": "roundingModeIndependence",
}


class Physical:
    """What a device offers."""

    def __init__(self, handle: Any, instance_minor: int) -> None:
        self.handle = handle
        self.properties = vk.vkGetPhysicalDeviceProperties(handle)
        self.minor = min(vk.VK_VERSION_MINOR(self.properties.apiVersion), instance_minor)
        offered = vk.vkEnumerateDeviceExtensionProperties(handle, None)
        self.extensions = {each.extensionName for each in offered}
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(handle)
        computing = (i for i, f in enumerate(families) if f.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        self.family = next(computing, None)
        core = vk.vkGetPhysicalDeviceFeatures(handle)
        self.features = {name for name in CORE_FEATURES if getattr(core, name)}
        for structure, _, names in self.later_features():
            found = structure()
            vk.vkGetPhysicalDeviceFeatures2(handle, vk.VkPhysicalDeviceFeatures2(pNext=found))
            self.features |= {name for name in names if getattr(found, name)}
        if self.minor >= 1 and FLOAT_CONTROLS_2 in self.extensions:
            self.features.add("shaderFloatControls2")  # the extension requires it
        if self.minor >= 1:
            bits = self._query(vk.VkPhysicalDeviceSubgroupProperties()).supportedOperations
            self.features |= {x for bit, x in enumerate(_SUBGROUP_OPERATIONS) if bits >> bit & 1}
        self.import_alignment = 0  # of host memory that it can use directly; 0 if it cannot
        if self.minor >= 1 and HOST_IMPORT in self.extensions:
            found = self._query(vk.VkPhysicalDeviceExternalMemoryHostPropertiesEXT())
            self.import_alignment = found.minImportedHostPointerAlignment

    def check(self, shader: Shader) -> None:
        """Refuse a shader that needs more than it has, which a driver need not survive."""
        device = self.properties.deviceName
        needs = (name for name, number in _CAPABILITIES.items() if number in shader.capabilities)
        if absent := [name for name in needs if name not in self.features]:
            raise InputError(
                f"{shader.name} needs {' and '.join(absent)}, which {device} lacks. "
                "Try another device"
            )
        newest = (0, 3 + (SPIRV_1_4 in self.extensions), 5, 6)[self.minor]
        if shader.minor > newest:
            raise InputError(
                f"{shader.name} is SPIR-V 1.{shader.minor}, and {device} takes up to 1.{newest}. "
                f"Compile it for Vulkan 1.{self.minor}"
            )
        if lacking := self._lacks(shader.float_controls):
            raise InputError(
                f"{shader.name} declares {lacking}, which {device} does not offer. Try "
                "another device, or --device interp"
            )

    def _lacks(self, controls: Sequence[tuple[str, str]]) -> str:
        """Which of a shader's float controls it cannot honour, in words; empty if none."""
        declared = [(mode, type) for mode, type in controls if mode != "FPFastMathDefault"]
        offered = vk.VkPhysicalDeviceFloatControlsProperties()
        if declared and (
            self.minor >= 2 or (self.minor == 1 and FLOAT_CONTROLS in self.extensions)
        ):
            self._query(offered)
        for mode, type in declared:
            if not getattr(offered, f"shader{mode}Float{type[1:]}"):
                return f"{mode} for {type}"
        for family, field in _MODE_FAMILIES.items():
            # The independence is of f32 from the others (0), of all widths (1), or of none (2).
            tied = (("f16", "f64"), (), ("f16", "f32", "f64"))[getattr(offered, field)]
            chosen = [each for each in declared if each[0].startswith(family) and each[1] in tied]
            if len({mode for mode, _ in chosen}) > 1:
                return " together with ".join(f"{mode} for {type}" for mode, type in chosen)
        return ""

    def _query(self, found: Any) -> Any:
        vk.vkGetPhysicalDeviceProperties2(self.handle, vk.VkPhysicalDeviceProperties2(pNext=found))
        return found

    def later_features(self) -> Iterator[tuple[Any, str, tuple[str, ...]]]:
        """Each structure that it knows, with the extension to ask for, if any, and its fields."""
        for name, (minor, extension, fields) in _LATER_FEATURES.items():
            if self.minor >= minor or (self.minor >= 1 and extension in self.extensions):
                structure = getattr(vk, f"VkPhysicalDevice{name}Features")
                yield structure, extension if self.minor < minor else "", tuple(fields)

    def describe(self) -> DeviceInfo:
        needs = {"f16": "shaderFloat16", "f32": None, "f64": "shaderFloat64"}
        floats = tuple(name for name, need in needs.items() if not need or need in self.features)
        version = self.properties.apiVersion
        platform, driver = "", hex(self.properties.driverVersion)
        if self.minor >= 2:
            found = self._query(vk.VkPhysicalDeviceDriverProperties())
            texts = map(vk.ffi.string, (found.driverName, found.driverInfo))
            platform, driver = (text.decode(errors="replace") for text in texts)
        return DeviceInfo(
            api="vulkan",
            name=self.properties.deviceName,
            platform=platform,
            driver=driver,
            version=f"Vulkan {version >> 22 & 0x7F}.{version >> 12 & 0x3FF}.{version & 0xFFF}",
            types=(*floats, "i32"),
            flushes=floats,  # only a shader that declares DenormPreserve is promised anything else
        )


def examine(handle: Any, minor: int) -> Physical | Unusable:
    name = vk.vkGetPhysicalDeviceProperties(handle).deviceName
    try:
        physical = Physical(handle, minor)
    except FAILURES as error:
        return Unusable("vulkan", name, "", f"it fails a query: {error!r}")
    if physical.family is None:
        return Unusable("vulkan", name, "", "it has no queue for compute shaders")
    return physical
