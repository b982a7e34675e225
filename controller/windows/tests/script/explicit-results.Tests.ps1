# PowerShell adds every statement's output to a function's result, so the script gives results only with `return`.
using namespace System.Management.Automation.Language

# Whether the statement's output becomes that of the function around it.
function Test-ReachesOutput([Ast] $Statement) {
    if ($Statement.Parent -isnot [StatementBlockAst] -and $Statement.Parent -isnot [NamedBlockAst]) { return $false }
    for ($outer = $Statement.Parent; $outer; $outer = $outer.Parent) {
        if ($outer -is [FunctionDefinitionAst]) { return $true }
        if ($outer -is [ExpressionAst] -or $outer -is [AssignmentStatementAst]) { return $false }
    }
    $false
}

function Find-ImplicitOutput([string] $Text) {
    $tree = [Parser]::ParseInput($Text, [ref] $null, [ref] $null)
    $withResult = $tree.FindAll({ $args[0] -is [FunctionDefinitionAst] }, $false) |
        Where-Object { $_.Extent.Text -match '\breturn [^}\s]' } | ForEach-Object { $_.Name }
    foreach ($pipeline in $tree.FindAll({ $args[0] -is [PipelineAst] }, $true)) {
        if (-not (Test-ReachesOutput $pipeline)) { continue }
        $last = $pipeline.PipelineElements[-1]
        if ($last -is [CommandAst]) {
            $command = $last.GetCommandName()
            $hasOutput = $command -in $withResult -or $command -match '^(Get|Test|Select|Where|Sort|ForEach|Convert\w+)-'
        } else {
            $hasOutput = $last.Expression -isnot [InvokeMemberExpressionAst]
        }
        if ($hasOutput) { $pipeline.Extent.Text }
    }
}

It 'finds a bare value and an unused result' {
    $sample = 'function A { return 1 }; function B { if ($x) { "b" }; A; $y = A; Get-Date; $null = @(A); return A }'
    Assert-Equal @('"b"', 'A', 'Get-Date') @(Find-ImplicitOutput $sample)
}

It 'finds none in the scripts that hosts run' {
    foreach ($file in $JoinedScript, "$SourceFolder/first-boot.ps1", "$SourceFolder/logs.ps1") {
        Assert-Equal @() @(Find-ImplicitOutput ([IO.File]::ReadAllText($file)))
    }
}
