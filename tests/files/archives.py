"""Archives made from text, for testing what reads them."""

import zipfile


def zipped(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def description(variables="", *, fmi=2, before='<CoSimulation modelIdentifier="m"/>', structure="", attributes=""):
    return (
        f'<fmiModelDescription fmiVersion="{fmi}.0" modelName="m" guid="g" {attributes}>{before}'
        f"<ModelVariables>{variables}</ModelVariables><ModelStructure>{structure}</ModelStructure>"
        "</fmiModelDescription>"
    )


def described(path, variables="", **parts):
    """An FMU that has only a description."""
    return zipped(path, {"modelDescription.xml": description(variables, **parts)})


def scalar(name, reference, attributes="", content="<Real/>"):
    return f'<ScalarVariable name="{name}" valueReference="{reference}" {attributes}>{content}</ScalarVariable>'
