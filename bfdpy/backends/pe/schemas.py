"""Record layouts, under the names that winnt.h gives their fields."""

from functools import cache
from typing import Any

from construct import Bytes, Int8ul, Int16ul, Int32sl, Int32ul, Int64ul, Struct

from bfdpy.codec.schema import Schema

BYTE, WORD, DWORD, QWORD = Int8ul, Int16ul, Int32ul, Int64ul
Run = tuple[Any, str]
"""A type, and the names of consecutive fields that have it."""


def record(*runs: Run) -> Schema:
    return Struct(*(name / kind for kind, names in runs for name in names.split()))


def _pointer(bits: int) -> Any:
    return QWORD if bits == 64 else DWORD


@cache
def number(bits: int) -> Schema:
    """An element of a table of plain numbers."""
    return record(({16: WORD, 32: DWORD, 64: QWORD}[bits], "Value"))


# Headers

FILE_HEADER = record(
    (WORD, "Machine NumberOfSections"),
    (DWORD, "TimeDateStamp PointerToSymbolTable NumberOfSymbols"),
    (WORD, "SizeOfOptionalHeader Characteristics"),
)
_ANONYMOUS = (WORD, "Sig1 Sig2 Version Machine"), (DWORD, "TimeDateStamp")
BIGOBJ_HEADER = record(
    *_ANONYMOUS,
    (Bytes(16), "ClassID"),
    (DWORD, "SizeOfData Flags MetaDataSize MetaDataOffset"),
    (DWORD, "NumberOfSections PointerToSymbolTable NumberOfSymbols"),
)
IMPORT_HEADER = record(*_ANONYMOUS, (DWORD, "SizeOfData"), (WORD, "OrdinalOrHint TypeInfo"))
SECTION_HEADER = record(
    (Bytes(8), "Name"),
    (DWORD, "VirtualSize VirtualAddress SizeOfRawData"),
    (DWORD, "PointerToRawData PointerToRelocations PointerToLinenumbers"),
    (WORD, "NumberOfRelocations NumberOfLinenumbers"),
    (DWORD, "Characteristics"),
)
DOS_HEADER = record(
    (WORD, "e_magic e_cblp e_cp e_crlc e_cparhdr e_minalloc e_maxalloc"),
    (WORD, "e_ss e_sp e_csum e_ip e_cs e_lfarlc e_ovno"),
    (Bytes(8), "e_res"),
    (WORD, "e_oemid e_oeminfo"),
    (Bytes(20), "e_res2"),
    (DWORD, "e_lfanew"),
)
RICH_ENTRY = record((WORD, "Build Product"), (DWORD, "Count"))
DATA_DIRECTORY = record((DWORD, "VirtualAddress Size"))


@cache
def optional_header(bits: int) -> Schema:
    return record(
        (WORD, "Magic"),
        (BYTE, "MajorLinkerVersion MinorLinkerVersion"),
        (DWORD, "SizeOfCode SizeOfInitializedData SizeOfUninitializedData"),
        (DWORD, "AddressOfEntryPoint BaseOfCode"),
        (DWORD, "BaseOfData" if bits == 32 else ""),
        (_pointer(bits), "ImageBase"),
        (DWORD, "SectionAlignment FileAlignment"),
        (WORD, "MajorOperatingSystemVersion MinorOperatingSystemVersion"),
        (WORD, "MajorImageVersion MinorImageVersion MajorSubsystemVersion MinorSubsystemVersion"),
        (DWORD, "Win32VersionValue SizeOfImage SizeOfHeaders CheckSum"),
        (WORD, "Subsystem DllCharacteristics"),
        (_pointer(bits), "SizeOfStackReserve SizeOfStackCommit SizeOfHeapReserve SizeOfHeapCommit"),
        (DWORD, "LoaderFlags NumberOfRvaAndSizes"),
    )


# Objects

RELOCATION = record((DWORD, "VirtualAddress SymbolTableIndex"), (WORD, "Type"))
LINE_NUMBER = record((DWORD, "SymbolTableIndex"), (WORD, "Linenumber"))
LONG_NAME = record((DWORD, "Zeroes Offset"))
CALL_GRAPH_EDGE = record((DWORD, "From To"), (QWORD, "Count"))
HYBRID_MAP_ENTRY = record((DWORD, "From To Kind"))


@cache
def symbol(big: bool) -> Schema:
    return record(
        (Bytes(8), "Name"),
        (DWORD, "Value"),
        (Int32sl if big else WORD, "SectionNumber"),
        (WORD, "Type"),
        (BYTE, "StorageClass NumberOfAuxSymbols"),
    )


# The start of an auxiliary record. The rest of it is padding.
AUX_SECTION = record(
    (DWORD, "Length"),
    (WORD, "NumberOfRelocations NumberOfLinenumbers"),
    (DWORD, "CheckSum"),
    (WORD, "Number"),
    (BYTE, "Selection Reserved"),
    (WORD, "HighNumber"),
)
AUX_FUNCTION = record((DWORD, "TagIndex TotalSize PointerToLinenumber PointerToNextFunction"))
AUX_WEAK = record((DWORD, "TagIndex Characteristics"))
AUX_TOKEN = record((BYTE, "AuxType Reserved"), (DWORD, "SymbolTableIndex"))

# Images

IMPORT_DESCRIPTOR = record(
    (DWORD, "OriginalFirstThunk TimeDateStamp ForwarderChain Name FirstThunk")
)
DELAY_DESCRIPTOR = record(
    (DWORD, "Attributes DllNameRVA ModuleHandleRVA ImportAddressTableRVA ImportNameTableRVA"),
    (DWORD, "BoundImportAddressTableRVA UnloadInformationTableRVA TimeDateStamp"),
)
_VERSIONED = (DWORD, "Characteristics TimeDateStamp"), (WORD, "MajorVersion MinorVersion")
EXPORT_DIRECTORY = record(
    *_VERSIONED,
    (DWORD, "Name Base NumberOfFunctions NumberOfNames"),
    (DWORD, "AddressOfFunctions AddressOfNames AddressOfNameOrdinals"),
)
BASE_RELOCATION = record((DWORD, "VirtualAddress SizeOfBlock"))
PSEUDO_RELOCATION = record((DWORD, "sym target flags"))
"""MinGW's runtime_pseudo_reloc_item_v2."""
DEBUG_DIRECTORY = record(*_VERSIONED, (DWORD, "Type SizeOfData AddressOfRawData PointerToRawData"))
CODEVIEW = record((Bytes(4), "Signature"), (Bytes(20), "GuidAndAge"))
CERTIFICATE = record((DWORD, "dwLength"), (WORD, "wRevision wCertificateType"))
RUNTIME_FUNCTION = record((DWORD, "BeginAddress EndAddress UnwindData"))
ARM_RUNTIME_FUNCTION = record((DWORD, "BeginAddress UnwindData"))
CLR_HEADER = record(
    (DWORD, "cb"),
    (WORD, "MajorRuntimeVersion MinorRuntimeVersion"),
    (DWORD, "MetaData MetaDataSize Flags EntryPointToken Resources ResourcesSize"),
    (DWORD, "StrongNameSignature StrongNameSignatureSize CodeManagerTable CodeManagerTableSize"),
    (DWORD, "VTableFixups VTableFixupsSize ExportAddressTableJumps ExportAddressTableJumpsSize"),
    (DWORD, "ManagedNativeHeader ManagedNativeHeaderSize"),
)
DYNAMIC_RELOCATION_TABLE = record((DWORD, "Version Size"))
DYNAMIC_RELOCATION = record((QWORD, "Symbol"), (DWORD, "BaseRelocSize"))
RESOURCE_DIRECTORY = record(*_VERSIONED, (WORD, "NumberOfNamedEntries NumberOfIdEntries"))
RESOURCE_ENTRY = record((DWORD, "Name OffsetToData"))
RESOURCE_DATA = record((DWORD, "OffsetToData Size CodePage Reserved"))


@cache
def tls_directory(bits: int) -> Schema:
    addresses = "StartAddressOfRawData EndAddressOfRawData AddressOfIndex AddressOfCallBacks"
    return record((_pointer(bits), addresses), (DWORD, "SizeOfZeroFill Characteristics"))


@cache
def load_config(bits: int, size: int | None = None) -> Schema:
    """It has grown with Windows, so a file has only the fields that fit its `size`."""
    if size is not None:
        fields = list(load_config(bits).subcons)
        while Struct(*fields).sizeof() > size:
            fields.pop()
        return Struct(*fields)
    pointer = _pointer(bits)
    heap = [(DWORD, "ProcessHeapFlags"), (pointer, "ProcessAffinityMask")]
    return record(
        (DWORD, "Size TimeDateStamp"),
        (WORD, "MajorVersion MinorVersion"),
        (DWORD, "GlobalFlagsClear GlobalFlagsSet CriticalSectionDefaultTimeout"),
        (pointer, "DeCommitFreeBlockThreshold DeCommitTotalFreeThreshold LockPrefixTable"),
        (pointer, "MaximumAllocationSize VirtualMemoryThreshold"),
        *(heap if bits == 32 else reversed(heap)),
        (WORD, "CSDVersion DependentLoadFlags"),
        (pointer, "EditList SecurityCookie SEHandlerTable SEHandlerCount"),
        (pointer, "GuardCFCheckFunctionPointer GuardCFDispatchFunctionPointer"),
        (pointer, "GuardCFFunctionTable GuardCFFunctionCount"),
        (DWORD, "GuardFlags"),
        (Bytes(12), "CodeIntegrity"),
        (pointer, "GuardAddressTakenIatEntryTable GuardAddressTakenIatEntryCount"),
        (pointer, "GuardLongJumpTargetTable GuardLongJumpTargetCount"),
        (pointer, "DynamicValueRelocTable CHPEMetadataPointer"),
        (pointer, "GuardRFFailureRoutine GuardRFFailureRoutineFunctionPointer"),
        (DWORD, "DynamicValueRelocTableOffset"),
        (WORD, "DynamicValueRelocTableSection Reserved2"),
        (pointer, "GuardRFVerifyStackPointerFunctionPointer"),
        (DWORD, "HotPatchTableOffset Reserved3"),
        (pointer, "EnclaveConfigurationPointer VolatileMetadataPointer"),
        (pointer, "GuardEHContinuationTable GuardEHContinuationCount"),
        (pointer, "GuardXFGCheckFunctionPointer GuardXFGDispatchFunctionPointer"),
        (pointer, "GuardXFGTableDispatchFunctionPointer CastGuardOsDeterminedFailureMode"),
    )


# Resources

_ICON_IMAGE = (
    (BYTE, "bWidth bHeight bColorCount bReserved"),
    (WORD, "wPlanes wBitCount"),
    (DWORD, "dwBytesInRes"),
)
ICON_DIRECTORY = record((WORD, "idReserved idType idCount"))
ICON_FILE_ENTRY = record(*_ICON_IMAGE, (DWORD, "dwImageOffset"))
ICON_GROUP_ENTRY = record(*_ICON_IMAGE, (WORD, "nID"))
VERSION_BLOCK = record((WORD, "wLength wValueLength wType"))
TRANSLATION = record((WORD, "wLanguage wCodePage"))
FIXED_FILE_INFO = record(
    (DWORD, "dwSignature dwStrucVersion"),
    (WORD, "FileMinor FileMajor FileRevision FileBuild"),
    (WORD, "ProductMinor ProductMajor ProductRevision ProductBuild"),
    (DWORD, "dwFileFlagsMask dwFileFlags dwFileOS dwFileType dwFileSubtype"),
    (DWORD, "dwFileDateMS dwFileDateLS"),
)
