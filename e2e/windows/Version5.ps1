# The part of Windows.psm1 that refuses what Windows PowerShell 5.1 treats otherwise than 7.

# 5.1 writes the "no output" of a command as {}, and an array that a cmdlet has wrapped as {"value": ..., "Count": ...}.
# Passing either to a function would hide it, so each is tested where it is stored.
function Assert-SameJson([object] $Value, [string] $Place) {
    $entries = $Value
    if ($Value -is [Management.Automation.PSCustomObject]) {
        $entries = @{}
        foreach ($property in $Value.PSObject.Properties) { $entries[$property.Name] = $property.Value }
    }
    if ($entries -is [Collections.IDictionary]) { $keys = @($entries.get_Keys()) }
    elseif ($entries -is [array] -and $entries.Length -gt 0) { $keys = 0..($entries.Length - 1) }
    else { return }
    foreach ($key in $keys) {
        if ($null -eq $entries[$key]) {
            if (@($entries[$key]).Count -eq 0) { throw "Windows PowerShell 5.1 would write $Place.$key as {}." }
        } elseif ($entries[$key] -is [array] -and $entries[$key] -is [psobject]) {
            throw "Windows PowerShell 5.1 would write the array $Place.$key as an object."
        } elseif ($entries[$key] -isnot [string] -and $entries[$key] -isnot [ValueType]) {
            Assert-SameJson $entries[$key] "$Place.$key"
        }
    }
}

function ConvertTo-Json {
    [CmdletBinding()] param([Parameter(Mandatory)] [object] $InputObject, [int] $Depth, [switch] $Compress)
    Assert-SameJson $InputObject ''
    Microsoft.PowerShell.Utility\ConvertTo-Json @PSBoundParameters -WarningAction Stop
}

# 5.1 refuses an empty path, as a mandatory parameter does. The host's daemon answers for the registry.
function Test-Path {
    [CmdletBinding()] param([Parameter(Mandatory)] [string] $LiteralPath, [string] $PathType)
    if ($LiteralPath.StartsWith('HKLM:')) { return Invoke-Windows $PSCmdlet $PSBoundParameters }
    Microsoft.PowerShell.Management\Test-Path @PSBoundParameters
}
