$Sent = @{ bootstrap = 'token'; cloud = 'token'; secrets = @{ scripts = @{ a = @('A=1', 'B=2'); b = @('C=3') } } }

It 'gives a script only its own variables' {
    New-TakenHost
    Assert-Equal @() @(Get-ScriptVariable 'a')
    Save-JoinSecret (New-Request $Sent)
    Assert-Equal @('A=1', 'B=2') @(Get-ScriptVariable 'a')
    Assert-Equal @() @(Get-ScriptVariable 'other')
}

It 'keeps only the kubeconfig that a service goes on using' {
    New-TakenHost
    Save-JoinSecret (New-Request $Sent)
    Remove-JoinSecret
    Assert-Exist $CloudKubeconfigPath -Absent $BootstrapKubeconfigPath, $SecretsPath
    Assert-AtRest { Remove-JoinSecret }
}
